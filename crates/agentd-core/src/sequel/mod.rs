//! The session that carries a task on.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::admission::back_off;
use crate::names::{SessionId, derived_id};
use crate::outcome::Outcome;
use crate::summary::{SessionResult, Summary, Trigger};
use crate::talk::Leftovers;
use crate::task::{Allowance, Cause, Membership, Wait, Wake};
use crate::units::Timestamp;

/// After this many sessions in a row that nobody has asked for, the task asks the operator.
pub const MAX_WAKES: u32 = 100;

/// A task whose time is used up still gets a session, whose record then says so.
const LEAST_SECONDS: f64 = 0.001;

/// What keeps a session out of the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub wait: Wait,
    /// Of the question, if the wait is for an answer.
    pub question_id: Option<Uuid>,
}

#[derive(Debug)]
pub struct Sequel {
    pub summary: Summary,
    pub hold: Option<Hold>,
    pub not_before: Option<Timestamp>,
}

impl Hold {
    pub fn question(&self) -> Option<(Uuid, &str)> {
        match &self.wait {
            Wait::Answer { question } => Some((self.question_id?, question)),
            _ => None,
        }
    }
}

/// What follows by itself from `sealed`, if anything. It is the same each time, but for `now`.
pub fn after(
    sealed: &Summary,
    verify_attempts: u32,
    leftovers: &Leftovers,
    now: Timestamp,
) -> Option<Sequel> {
    let result = sealed.result.as_ref()?;
    let id = result.retried_as.unwrap_or_else(|| derived_id(sealed.session_id.as_bytes()));
    let mut summary = next(sealed, id, now);
    let mut allowance = allowance_of(&summary);
    let mut wait = None;
    let mut not_before = None;

    if result.retried_as.is_some() {
        summary = as_retry(summary, sealed);
        allowance.retries += 1;
        not_before = Some(now.plus(back_off(allowance.retries)));
    } else if let Some(output) = &result.verify_output {
        allowance.failed_verifies += 1;
        if allowance.failed_verifies >= verify_attempts {
            return None;
        }
        summary.task.wake = Some(Wake::new(Cause::Verify, report_of_verify(result, output)));
    } else {
        (wait, summary.task.wake) = wait_or_wake(sealed, leftovers)?;
    }

    summary.task.allowance = Some(allowance);
    let is_woken_by_message = summary.task.wake.as_ref().is_some_and(|it| it.message_id.is_some());
    if is_woken_by_message && leftovers.late.as_ref().is_some_and(|late| late.from.is_none()) {
        start_afresh(&mut summary, now);
    } else if allowance.wakes > MAX_WAKES && !matches!(wait, Some(Wait::Answer { .. })) {
        let question = format!(
            "The task has woken {MAX_WAKES} times in a row by itself. Any answer lets it go on, and \
             agentd stop ends it."
        );
        wait = Some(Wait::Answer { question });
    }

    let hold = wait.map(|wait| {
        let question_id = leftovers.kept_question.unwrap_or(id);
        Hold { question_id: matches!(wait, Wait::Answer { .. }).then_some(question_id), wait }
    });
    Some(Sequel { summary, hold, not_before })
}

/// `None` if the task has ended.
fn wait_or_wake(sealed: &Summary, leftovers: &Leftovers) -> Option<(Option<Wait>, Option<Wake>)> {
    Some(match (sealed.result.as_ref()?.awaits.clone()?, &leftovers.late) {
        // The queue itself keeps a run back while its outage lasts.
        (Wait::Outage(_), _) if !sealed.was_prepared() => (None, unheard_wake(sealed)),
        (Wait::Outage(outage), _) => {
            let mut text = format!("The task had to wait: {}. Go on with it.", outage.cause);
            // Its model has not heard that.
            if let Some(wake) = &sealed.task.wake
                && wake.cause != Cause::Outage
                && sealed.result.as_ref()?.activity.usage.tokens.total() == 0
            {
                text += &format!("\n\nIt had been woken with:\n{}", wake.text);
            }
            (None, Some(Wake::new(Cause::Outage, text)))
        }
        (wait, Some(message)) => (None, Some(wake_by(&wait, message.text.clone(), message.id))),
        (wait, None) => (Some(wait), None),
    })
}

/// A session that never ran passes on why it was woken.
fn unheard_wake(unprepared: &Summary) -> Option<Wake> {
    unprepared.task.wake.clone().map(|wake| Wake { message_id: None, ..wake })
}

/// A message to a task that waits with a question is its answer.
fn wake_by(wait: &Wait, text: String, message_id: Uuid) -> Wake {
    let cause = if matches!(wait, Wait::Answer { .. }) { Cause::Answer } else { Cause::Message };
    Wake { cause, text, message_id: Some(message_id) }
}

fn report_of_verify(result: &SessionResult, output: &str) -> String {
    let reason = result.ending.reason.as_deref().unwrap_or("verify failed");
    format!("The work is not done yet: {reason}. Its output ends with:\n\n{output}")
}

/// The next session of the task, on what `last` has left of the task's allowance.
pub fn next(last: &Summary, session_id: SessionId, now: Timestamp) -> Summary {
    let allowance = allowance_of(last);
    let seconds_used = last.result.as_ref().and_then(|result| result.seconds_used);
    let task = Membership {
        task_id: Some(last.task_id()),
        title: Some(last.title()),
        origin: Some(last.origin()),
        allowance: Some(Allowance {
            wakes: allowance.wakes + 1,
            is_attended: allowance.is_attended && has_not_begun(last),
            ..allowance
        }),
        ..last.task.lasting()
    };

    Summary {
        session_id,
        trigger: Trigger::Wake,
        parent: Some(last.session_id),
        attempt: 1,
        retry_of: None,
        task,
        timeout_seconds: (last.timeout_seconds - seconds_used.unwrap_or(0.0)).max(LEAST_SECONDS),
        // A rebuilt ledger orders sessions by this, so it must not step back with the clock.
        queued_timestamp: now.max(last.queued_timestamp.plus(std::time::Duration::from_micros(1))),
        start_timestamp: None,
        commit: None,
        branch: None,
        image_digest: None,
        methodology_digest: None,
        result: None,
        seal: None,
        ..last.clone()
    }
}

/// A set-up that failed, or an agent that could not reach its model.
fn has_not_begun(summary: &Summary) -> bool {
    summary.result.as_ref().is_some_and(|result| {
        result.ending.outcome == Outcome::InfrastructureFailure && result.activity.usage.calls == 0
    })
}

/// Makes `next` another attempt at what `failed` was for.
pub fn as_retry(mut next: Summary, failed: &Summary) -> Summary {
    next.trigger = failed.trigger;
    next.attempt = failed.attempt + 1;
    next.retry_of = Some(failed.session_id);

    let ending = failed.result.as_ref().map(|result| &result.ending);
    next.task.wake = match (&failed.result, ending.and_then(|ending| ending.reason.as_ref())) {
        _ if !failed.was_prepared() => unheard_wake(failed),
        (Some(result @ SessionResult { verify_output: Some(output), .. }), _) => {
            Some(Wake::new(Cause::Verify, report_of_verify(result, output)))
        }
        (_, reason) => {
            let reason = reason.map_or("no reason is known", String::as_str);
            Some(Wake::new(Cause::Retry, format!("The last attempt failed: {reason}. Try again.")))
        }
    };
    next
}

/// Whether a parent may wake its ended child as `next`.
pub fn check_allowance(next: &Summary) -> Result<(), String> {
    if next.timeout_seconds <= LEAST_SECONDS {
        Err("the task has used up its timeout; spawn a new one".into())
    } else if allowance_of(next).wakes > MAX_WAKES {
        Err(format!("the task has been woken {MAX_WAKES} times in a row; ask the operator"))
    } else {
        Ok(())
    }
}

/// A person has asked for the session, so it has the whole of the budget and the timeout.
pub fn start_afresh(summary: &mut Summary, now: Timestamp) {
    let timeout_seconds = allowance_of(summary).timeout_seconds;
    summary.timeout_seconds = timeout_seconds;
    summary.task.allowance = Some(Allowance::fresh(now, timeout_seconds, false));
}

pub fn allowance_of(summary: &Summary) -> Allowance {
    summary.task.allowance.unwrap_or_else(|| Allowance {
        retries: summary.attempt.saturating_sub(1),
        ..Allowance::fresh(summary.queued_timestamp, summary.timeout_seconds, false)
    })
}

#[cfg(test)]
mod tests;
