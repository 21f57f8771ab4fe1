//! What a forge says, in the same terms for every forge. All times are by the forge's clock.

use serde::{Deserialize, Serialize};

use super::pull_request::{PullRequest, PullState};
use crate::units::Timestamp;

/// GitLab counts issues and merge requests apart, so a number alone names neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Issue(u64),
    Pull(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Changes {
    pub changed: Vec<Change>,
    /// Asking from here on misses no later change.
    pub cursor: Timestamp,
}

/// An issue or a pull request on which something may have happened.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub subject: Subject,
    pub is_open: bool,
    pub labels: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub text: String,
    pub author: String,
    pub is_open: bool,
    /// The latest adding of the label that was asked about, if the issue has that label now.
    pub labelling: Option<Labelling>,
    /// The edits of the title and the text since that labelling.
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Labelling {
    /// Another labelling of the same issue has another.
    pub id: String,
    pub by: String,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// `None` if there may have been an edit, and the forge does not say by whom.
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    /// The branch that it is to be merged into.
    pub base: String,
    pub closed_at: Option<Timestamp>,
}

impl From<&Pull> for PullRequest {
    fn from(pull: &Pull) -> Self {
        Self { number: pull.number, url: pull.url.clone(), state: pull.state }
    }
}

/// Something that a person has written: a plain comment, a review, or a review's comment on a line.
#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    /// No other comment on the same subject has it, of whatever kind.
    pub id: String,
    pub author: String,
    pub text: String,
    pub at: Timestamp,
    pub verdict: Option<Verdict>,
    pub place: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Approved,
    ChangesRequested,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub path: String,
    pub line: Option<u64>,
}

/// The latest run of one check on one commit.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// Another run of the same check has another.
    pub id: String,
    pub name: String,
    pub state: CheckState,
    /// What the check itself says of its result.
    pub description: String,
    pub url: Option<String>,
    /// The forge's own job behind it, whose log can be read.
    pub job: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    Pending,
    /// Also one that was skipped or cancelled, or that is allowed to fail.
    Passed,
    Failed,
}
