//! How many runs deliveries may start, so that no flood, loop or echo runs up a bill.

use std::time::Duration;

use super::{Delivery, Webhook};
use crate::names::ProfileName;
use crate::units::Timestamp;

const MOST_RUNS_A_MINUTE: usize = 60;
/// A session's own comment may come from an allowed sender. One refusal ends such a loop.
const MOST_COMMENTS_A_DAY: usize = 20;
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);
const NUMBER: [&str; 4] =
    ["/issue/number", "/pull_request/number", "/issue/iid", "/merge_request/iid"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("a webhook may start {MOST_RUNS_A_MINUTE} runs a minute; deliver it again later")]
    Flood,
    #[error("comments on one issue may start {MOST_COMMENTS_A_DAY} runs a day")]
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
        let number = NUMBER.iter().find_map(|place| payload.pointer(place)?.as_u64());
        let is_comment = ["comment", "note", "review"].iter().any(|word| event.contains(word));
        match (number, payload["action"].as_str()) {
            (Some(number), _) if is_comment => Self::Comment(number),
            (Some(number), Some("opened")) => Self::Opening(number),
            (Some(number), Some("labeled" | "label_updated")) => Self::Label(number),
            _ => Self::Other,
        }
    }
}

/// The runs that were let through lately.
#[derive(Default)]
pub struct Pace(Vec<(ProfileName, Cause, Timestamp)>);

impl Pace {
    pub fn admit(
        &mut self,
        (profile, webhook): (&ProfileName, &Webhook),
        delivery: &Delivery,
        now: Timestamp,
    ) -> Result<(), Excess> {
        self.0.retain(|(_, cause, time)| {
            let memory = if matches!(cause, Cause::Comment(_)) { DAY } else { MINUTE };
            *time <= now && now.since(*time) < memory
        });
        let own = || self.0.iter().filter(|(name, ..)| name == profile);
        let count = |wanted| own().filter(|(_, cause, _)| *cause == wanted).count();
        let (cause, wants_label) = (Cause::of(delivery), !webhook.labels.is_empty());
        match cause {
            // An issue that is made with a label is delivered as both, in either order.
            Cause::Opening(number) if wants_label && count(Cause::Label(number)) > 0 => {
                Err(Excess::Echo)
            }
            Cause::Label(number) if wants_label && count(Cause::Opening(number)) > 0 => {
                Err(Excess::Echo)
            }
            Cause::Comment(_) if count(cause) >= MOST_COMMENTS_A_DAY => Err(Excess::Loop),
            _ if own().filter(|(.., time)| now.since(*time) < MINUTE).count()
                >= MOST_RUNS_A_MINUTE =>
            {
                Err(Excess::Flood)
            }
            _ => {
                self.0.push((profile.clone(), cause, now));
                Ok(())
            }
        }
    }
}
