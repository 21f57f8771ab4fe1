//! How a task stands, as far as its forge is concerned.

use uuid::Uuid;

use super::account::Account;
use super::pull_request::PullRequest;
use crate::names::SessionId;
use crate::task::TaskId;
use crate::text::short_digest;
use crate::units::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub task: TaskId,
    /// It may be held.
    pub latest_session: SessionId,
    pub progress: Progress,
    pub branch: String,
    /// As the task knows it.
    pub pull_request: Option<PullRequest>,
    /// Since a person last asked for a session.
    pub followups: u32,
    /// One for each follow-up that has ended.
    pub reports: Vec<Report>,
}

/// Each text may be the session's own.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Queued, running or pushing.
    Working,
    Asks {
        id: Uuid,
        question: String,
    },
    /// For a time, which a person's word cuts short.
    Sleeps(String),
    /// For a quota, a remote or other tasks.
    Waits(String),
    /// All of its work is on the branch.
    InReview,
    /// Its latest work is not on the branch, for this reason, and only a person can change that.
    Unpublished(String),
    /// The operator has denied its push.
    Denied,
    /// The branch has got commits that its work lacks.
    Overtaken,
    Done(String),
    Failed(String),
    Stopped {
        reason: String,
        at: Timestamp,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub account: Account,
    /// What has become of the work, as a sentence.
    pub result: String,
}

impl Standing {
    pub fn digest(&self) -> String {
        let Self { latest_session, progress, pull_request, reports, .. } = self;
        let all = format!("{latest_session} {progress:?} {pull_request:?} {}", reports.len());
        short_digest(all.as_bytes())
    }
}

impl Progress {
    pub fn is_open(&self) -> bool {
        !matches!(self, Self::Done(_) | Self::Failed(_) | Self::Stopped { .. })
    }

    /// Whether the branch's head is the task's latest work.
    pub fn is_in_review(&self) -> bool {
        *self == Self::InReview
    }

    /// Whether a person's word reaches the task now. Else it is kept, and comes with any others.
    pub fn listens(&self) -> bool {
        !matches!(self, Self::Working | Self::Waits(_))
    }
}
