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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::PullRequest;
    use crate::sequel::tests::first;
    use crate::task::Wake;

    fn message(pull: Option<PullState>, cause: Cause, proposal: (&str, &str)) -> String {
        let mut summary = first();
        summary.task.pull_request =
            pull.map(|state| PullRequest { number: 1, url: "".into(), state });
        summary.task.wake = Some(Wake::new(cause, ""));
        let masker = Masker::new(&[]);
        commit_message(&summary, Proposal::new(proposal.0, proposal.1, &masker).as_ref(), &masker)
    }

    #[test]
    fn the_subject_is_the_proposals_or_else_says_what_the_session_was_for() {
        let (open, merged) = (Some(PullState::Open), Some(PullState::Merged));
        assert_eq!(message(open, Cause::Review, ("Rename", "")), "Rename\n");
        assert_eq!(message(open, Cause::Review, ("", "Done.")), "Address the review\n\nDone.\n");
        assert_eq!(message(open, Cause::Conflict, ("", "")), "Resolve the conflicts\n");
        assert_eq!(message(None, Cause::Conflict, ("", "")), "Mend it\n");
        assert_eq!(message(merged, Cause::Message, ("", "")), "Mend it\n");
    }
}
