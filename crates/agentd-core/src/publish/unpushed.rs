//! What a session has left that its pull request's branch still lacks.

use super::publication::{Publication, Status};
use crate::summary::Summary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unpushed {
    /// The branch as it is now counts, even if a person has rewritten it.
    Nothing,
    Commits,
    /// The last commit is agentd's and will never be pushed, so it can be taken apart again.
    Draft,
}

impl Unpushed {
    /// `publication` is that of `earlier`, if the ledger knows it.
    pub fn of(earlier: &Summary, publication: Option<&Publication>, branch: &str) -> Self {
        let Some(work) = earlier.result.as_ref().and_then(|it| it.changes.work()) else {
            return Self::Nothing;
        };
        let may_be_pushed = match publication.map(|it| (&it.status, it.branch == branch)) {
            Some((Status::Published, true)) => return Self::Nothing,
            Some((Status::Withheld { .. } | Status::Denied, _)) => false,
            _ => earlier.has_succeeded(),
        };
        if work.snapshot && !may_be_pushed { Self::Draft } else { Self::Commits }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;
    use crate::sequel::tests::{ended, first};
    use crate::summary::SavedRef;

    fn after_snapshot(outcome: Outcome, push: Option<(&str, Status)>) -> Unpushed {
        let saved = SavedRef {
            name: "agentd/1".into(),
            commit: "1".repeat(40),
            source: "refs/heads/main".into(),
            checked_out: true,
            snapshot: true,
            set_aside: false,
        };
        let earlier = ended(first(), outcome, |result| result.changes.refs.push(saved));
        let publication = push.map(|(branch, status)| Publication {
            branch: branch.into(),
            status,
            ..Publication::of(&earlier).unwrap()
        });
        Unpushed::of(&earlier, publication.as_ref(), "ours")
    }

    #[test]
    fn a_snapshot_stays_a_commit_if_it_may_reach_the_remote() {
        let after = |branch, status| after_snapshot(Outcome::Success, Some((branch, status)));
        assert_eq!(after("ours", Status::Published), Unpushed::Nothing);
        assert_eq!(after("another", Status::Published), Unpushed::Commits);
        assert_eq!(after("ours", Status::Waiting { number: 1 }), Unpushed::Commits);
        assert_eq!(after("ours", Status::Denied), Unpushed::Draft);
        assert_eq!(after_snapshot(Outcome::Success, None), Unpushed::Commits);
        assert_eq!(after_snapshot(Outcome::Parked, None), Unpushed::Draft);
    }
}
