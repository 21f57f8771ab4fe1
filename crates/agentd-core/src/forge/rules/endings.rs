//! A merge finishes the task. Closing the pull request or withdrawing the issue stops it.

use super::decision::Decision;
use crate::forge::action::Action;
use crate::forge::facts::Facts;
use crate::forge::pull_request::PullState;
use crate::forge::standing::Progress;
use crate::outcome::{Ending, Outcome};

/// Says whether it has ended the task.
pub fn end(decision: &mut Decision, facts: &Facts, was_wanted: bool) -> bool {
    let ending = by_pull(decision).or_else(|| by_issue(decision, facts, was_wanted));
    let Some(ending) = ending else { return false };

    decision.thread.was_closed_by_forge = true;
    // Work that has come after a merge is not merged with it.
    let known = decision.standing.and_then(|standing| standing.pull_request.as_ref());
    let pull_request = match known {
        Some(known) if known.state == PullState::Merged => None,
        _ => decision.thread.pull.as_ref().map(|pull| pull.request.clone()),
    };
    decision.act(Action::Close { ending, pull_request });
    true
}

/// The task's own knowledge is compared with the forge's, so no change can be missed.
fn by_pull(decision: &Decision) -> Option<Ending> {
    let standing = decision.standing?;
    let is_denied = standing.progress == Progress::Denied;
    if is_denied && decision.thread.open_pull().is_none() {
        return Some(Ending::because(Outcome::Cancelled, "the operator denied the push"));
    }

    let known = standing.pull_request.as_ref()?;
    let outcome = match (known.state, decision.pull_state()?) {
        (PullState::Open | PullState::Closed, PullState::Merged) => Outcome::Success,
        (PullState::Open, PullState::Closed) => Outcome::Cancelled,
        _ => return None,
    };
    Some(Ending::because(outcome, format!("{} was {}", known.url, decision.pull_state()?)))
}

/// Only the withdrawal itself counts, so that the operator can start the task again.
fn by_issue(decision: &Decision, facts: &Facts, was_wanted: bool) -> Option<Ending> {
    if !decision.is_task_open() || !was_wanted || decision.thread.issue.is_wanted {
        return None;
    }

    let facts = facts.issue.as_ref()?;
    let reason = match &facts.issue {
        None => "the issue was deleted or moved".into(),
        Some(issue) if !issue.is_open => "the issue was closed".into(),
        Some(_) => format!("the label {} was removed", facts.label),
    };
    Some(Ending::because(Outcome::Cancelled, reason))
}
