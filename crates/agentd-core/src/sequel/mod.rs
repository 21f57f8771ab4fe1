//! The session that carries a task on.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::admission::back_off;
use crate::forge::PullState;
use crate::names::{SessionId, derived_id};
use crate::outcome::Outcome;
use crate::publish::branch_of;
use crate::summary::{Changes, SessionResult, Summary, Trigger};
use crate::talk::{Leftovers, Message};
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
        match (result.awaits.clone()?, &leftovers.late) {
            // The queue itself keeps a run back while its outage lasts.
            (Wait::Outage(outage), _) if sealed.was_prepared() => {
                let text = format!("The task had to wait: {}. Go on with it.", outage.cause);
                wake_unless_unheard(&mut summary, Wake::new(Cause::Outage, text));
            }
            (Wait::Outage(_), _) => {}
            (awaits, Some(late)) => {
                summary.task.wake = Some(wake_by(&awaits, late));
            }
            (awaits, None) => wait = Some(awaits),
        }
    }

    summary.task.allowance = Some(allowance);
    let is_woken_by_message = summary.task.wake.as_ref().is_some_and(|it| it.message_id.is_some());
    if is_woken_by_message && leftovers.late.as_ref().is_some_and(|late| late.from.is_none()) {
        start_afresh(&mut summary, now);
    } else if allowance.wakes > MAX_WAKES && !matches!(wait, Some(Wait::Answer { .. })) {
        let question = too_many_wakes();
        wait = Some(Wait::Answer { question });
    }

    let hold = wait.map(|wait| {
        let question_id = leftovers.kept_question.unwrap_or(id);
        Hold { question_id: matches!(wait, Wait::Answer { .. }).then_some(question_id), wait }
    });
    Some(Sequel { summary, hold, not_before })
}

/// Only the operator can answer this, not a parent.
pub fn too_many_wakes() -> String {
    format!(
        "The task has woken {MAX_WAKES} times in a row by itself. Any answer lets it go on, and \
         agentd stop ends it."
    )
}

/// An answer that the task has not heard yet says more than why it was held up since.
fn wake_unless_unheard(next: &mut Summary, wake: Wake) {
    let is_news = |earlier: &Wake| !matches!(earlier.cause, Cause::Outage | Cause::Retry);
    next.task.wake = next.task.wake.take().filter(is_news).or(Some(wake));
}

/// A message to a task that waits with a question is its answer.
fn wake_by(wait: &Wait, message: &Message) -> Wake {
    let is_answer = matches!(wait, Wait::Answer { .. }) && !message.to_inbox;
    let cause = if is_answer { Cause::Answer } else { Cause::Message };
    Wake { cause, text: message.text.clone(), message_id: Some(message.id) }
}

fn report_of_verify(result: &SessionResult, output: &str) -> String {
    let reason = result.ending.reason.as_deref().unwrap_or("verify failed");
    format!("The work is not done yet: {reason}. Its output ends with:\n\n{output}")
}

/// The next session of the task, on what `last` has left of the task's allowance.
pub fn next(last: &Summary, session_id: SessionId, now: Timestamp) -> Summary {
    let allowance = allowance_of(last);
    let seconds_used = last.result.as_ref().and_then(|result| result.seconds_used);
    let mut task = Membership {
        task_id: Some(last.task_id()),
        title: Some(last.title()),
        origin: Some(last.origin()),
        is_under_way: last.task.is_under_way || has_left_something(last),
        wake: unheard_wake(last),
        allowance: Some(Allowance {
            wakes: allowance.wakes + 1,
            is_attended: allowance.is_attended && !has_begun(last),
            ..allowance
        }),
        ..last.task.lasting()
    };
    // More work after a merge gets a branch and a pull request of its own.
    if task.pull_request.as_ref().is_some_and(|pull| pull.state == PullState::Merged) {
        if last.was_prepared() {
            task.pull_request = None;
        } else {
            task.pull_branch = Some(branch_of(&last.profile, session_id));
        }
    }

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

/// Not if its set-up failed, or if it was cut short before its model had said anything.
fn has_begun(summary: &Summary) -> bool {
    let Some(result) = &summary.result else { return false };
    let was_cut_short = result.ending.outcome == Outcome::InfrastructureFailure
        || matches!(result.awaits, Some(Wait::Outage(_)));
    summary.was_prepared() && !(was_cut_short && result.activity.usage.tokens.total() == 0)
}

fn unheard_wake(last: &Summary) -> Option<Wake> {
    if has_begun(last) {
        return None;
    }
    last.task.wake.clone().map(|wake| Wake { message_id: None, ..wake })
}

fn has_left_something(last: &Summary) -> bool {
    let Some(result) = &last.result else { return false };
    let has_more_to_do = result.awaits.is_some() || result.verify_output.is_some();
    !result.changes.is_empty() || (has_begun(last) && has_more_to_do)
}

/// Makes `next` another attempt at what `failed` was for.
pub fn as_retry(mut next: Summary, failed: &Summary) -> Summary {
    next.trigger = failed.trigger;
    next.attempt = failed.attempt + 1;
    next.retry_of = Some(failed.session_id);

    let Some(result) = failed.result.as_ref().filter(|_| failed.was_prepared()) else {
        return next;
    };
    let wake = match &result.verify_output {
        Some(output) => Wake::new(Cause::Verify, report_of_verify(result, output)),
        None => {
            let reason = result.ending.reason.as_deref().unwrap_or("no reason is known");
            Wake::new(Cause::Retry, format!("The last attempt failed: {reason}. Try again."))
        }
    };
    wake_unless_unheard(&mut next, wake);
    next
}

/// Whether a parent may wake its child as `next`.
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

pub fn count_followup(summary: &mut Summary) {
    let allowance = allowance_of(summary);
    summary.task.allowance = Some(Allowance { followups: allowance.followups + 1, ..allowance });
}

/// Whether a session that ends so leaves its task waiting for what comes of a pull request.
pub fn awaits_review(summary: &Summary, outcome: Outcome, changes: &Changes) -> bool {
    let Membership { pull_branch, pull_request, .. } = &summary.task;
    let is_open = pull_request.as_ref().is_some_and(|pull| pull.state == PullState::Open);
    match outcome {
        _ if pull_branch.is_none() => false,
        Outcome::Success => is_open || changes.work().is_some(),
        Outcome::NothingReady => is_open,
        _ => false,
    }
}

pub fn allowance_of(summary: &Summary) -> Allowance {
    summary.task.allowance.unwrap_or_else(|| Allowance {
        retries: summary.attempt.saturating_sub(1),
        ..Allowance::fresh(summary.queued_timestamp, summary.timeout_seconds, false)
    })
}

#[cfg(test)]
pub(crate) mod tests;
