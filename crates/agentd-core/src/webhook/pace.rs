//! How many runs deliveries may start, so that no flood, loop or echo runs up a bill.

use std::time::Duration;

use super::delivery::Delivery;
use super::filter::Webhook;
use crate::names::{ProfileName, SessionId};
use crate::units::Timestamp;

const MAX_RUNS_PER_MINUTE: usize = 60;
/// A session's own comment may come from an allowed sender. One refusal ends such a loop.
const MAX_COMMENTS_PER_DAY: usize = 20;
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);
const NUMBER: [&str; 4] =
    ["/issue/number", "/pull_request/number", "/issue/iid", "/merge_request/iid"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("a webhook may start {MAX_RUNS_PER_MINUTE} runs a minute; deliver it again later")]
    Flood,
    #[error("comments on one issue may start {MAX_COMMENTS_PER_DAY} runs a day")]
    Loop,
    #[error("opening the issue with this label has started a run already")]
    Echo,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Opening(u64),
    Label(u64),
    Comment(u64),
    Other,
}

impl Cause {
    fn of(Delivery { event, payload, .. }: &Delivery) -> Self {
        let number = NUMBER.iter().find_map(|pointer| payload.pointer(pointer)?.as_u64());
        let is_comment = ["comment", "note", "review"].iter().any(|word| event.contains(word));
        match (number, payload["action"].as_str()) {
            (Some(number), _) if is_comment => Self::Comment(number),
            (Some(number), Some("opened")) => Self::Opening(number),
            (Some(number), Some("labeled" | "label_updated")) => Self::Label(number),
            _ => Self::Other,
        }
    }
}

struct Run {
    profile: ProfileName,
    cause: Cause,
    time: Timestamp,
    /// The delivery that told of the same thing again. There is only one, so the next is news.
    echo: Option<SessionId>,
}

/// The runs that were let through lately.
#[derive(Default)]
pub struct Pace(Vec<Run>);

impl Pace {
    pub fn admit(
        &mut self,
        (profile, webhook): (&ProfileName, &Webhook),
        delivery: &Delivery,
        now: Timestamp,
    ) -> Result<(), Excess> {
        self.0.retain(|run| {
            let memory = if matches!(run.cause, Cause::Comment(_)) { DAY } else { MINUTE };
            run.time <= now && now.since(run.time) < memory
        });
        let cause = Cause::of(delivery);

        if !webhook.labels.is_empty() && self.is_echo(profile, cause, delivery.session_id(profile))
        {
            return Err(Excess::Echo);
        }

        let own = || self.0.iter().filter(|run| run.profile == *profile);
        let is_comment = matches!(cause, Cause::Comment(_));
        if is_comment && own().filter(|run| run.cause == cause).count() >= MAX_COMMENTS_PER_DAY {
            return Err(Excess::Loop);
        }
        if own().filter(|run| now.since(run.time) < MINUTE).count() >= MAX_RUNS_PER_MINUTE {
            return Err(Excess::Flood);
        }

        self.0.push(Run { profile: profile.clone(), cause, time: now, echo: None });
        Ok(())
    }

    /// An issue that is made with a label is delivered as both, in either order.
    fn is_echo(&mut self, profile: &ProfileName, cause: Cause, id: SessionId) -> bool {
        let twin = match cause {
            Cause::Opening(number) => Cause::Label(number),
            Cause::Label(number) => Cause::Opening(number),
            Cause::Comment(_) | Cause::Other => return false,
        };
        let run = self.0.iter_mut().find(|run| run.profile == *profile && run.cause == twin);
        let Some(run) = run else { return false };

        let echo = *run.echo.get_or_insert(id);
        echo == id
    }
}
