//! The messages of the commits that agentd makes.

use crate::forge::{PullState, inert_message};
use crate::mask::Masker;
use crate::summary::{Proposal, Summary};
use crate::task::Cause;

/// For the commit of what a session has not committed.
pub fn commit_message(summary: &Summary, proposal: Option<&Proposal>, masker: &Masker) -> String {
    let title = proposal.and_then(|it| it.title.clone()).unwrap_or_else(|| purpose(summary));
    let body = proposal.map_or("", |it| &it.summary);
    // Masked first, because what makes a text inert could hide a value in it.
    inert_message(masker.text(&format!("{title}\n\n{body}")).trim_end()) + "\n"
}

/// For the commit that brings a predecessor's work in.
pub fn merge_message(predecessor: &Summary, masker: &Masker) -> String {
    let proposal = predecessor.result.as_ref().and_then(|it| it.proposal.as_ref());
    let proposed = proposal.filter(|_| !is_follow_up(predecessor)).and_then(|it| it.title.clone());
    let title = proposed.unwrap_or_else(|| predecessor.title());
    inert_message(&masker.text(&format!("Merge \"{title}\"")))
}

fn purpose(summary: &Summary) -> String {
    if !is_follow_up(summary) {
        return summary.title();
    }
    match summary.task.wake.as_ref().map(|wake| wake.cause) {
        Some(Cause::Review) => "Address the review",
        Some(Cause::Check | Cause::Verify) => "Make the checks pass",
        Some(Cause::Conflict) => "Resolve the conflicts",
        _ => "Address the feedback",
    }
    .into()
}

fn is_follow_up(summary: &Summary) -> bool {
    summary.task.pull_request.as_ref().is_some_and(|it| it.state != PullState::Merged)
}
