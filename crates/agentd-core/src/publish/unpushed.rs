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
