//! Whether a session's work is pushed, and how that stands.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::outcome::Outcome;
use crate::summary::{Masking, SessionResult, Summary};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum Publish {
    #[default]
    Never,
    Branch,
    Approve,
}

/// What git was in the middle of when a session ended. Where several apply, the later says more.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Unfinished {
    /// Paths that are not merged, as after `git stash pop`, or the markers that a parent left.
    Conflicts,
    /// Between two commits of a cherry-pick or a revert.
    Sequence,
    Revert,
    CherryPick,
    Merge,
    Am,
    Rebase,
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operation = match self {
            Self::Conflicts => return f.write_str("the session ended with unresolved conflicts"),
            Self::Sequence => "a series of cherry-picks or reverts",
            Self::Revert => "a revert",
            Self::CherryPick => "a cherry-pick",
            Self::Merge => "a merge",
            Self::Am => "git am",
            Self::Rebase => "a rebase",
        };
        write!(f, "the session ended in the middle of {operation}")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Publication {
    pub branch: String,
    /// An approval is for this commit, and no other is pushed.
    pub commit: String,
    #[serde(flatten)]
    pub status: Status,
    /// Who approved, denied or retried it.
    pub uid: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Status {
    Waiting {
        number: u64,
    },
    Pushing,
    Published,
    Failed {
        reason: String,
    },
    /// No retry changes this.
    Withheld {
        reason: String,
    },
    Denied,
}

impl Publication {
    /// The push for a session that succeeded with work to show, and otherwise `None`.
    pub fn of(summary: &Summary) -> Option<Self> {
        let result =
            summary.result.as_ref().filter(|result| result.ending.outcome == Outcome::Success)?;
        // A stash is what the session chose to leave out.
        let saved =
            result.changes.refs.first().filter(|saved| !saved.source.starts_with("stash"))?;
        Some(Self {
            branch: format!("agentd/{}/{}", summary.profile, summary.session_id),
            commit: saved.commit.clone(),
            status: objection(result).map_or(Status::Pushing, |reason| Status::Withheld { reason }),
            uid: None,
        })
    }

    pub fn sentence(&self, summary: &Summary) -> String {
        let (branch, id) = (&self.branch, summary.short_id());
        match &self.status {
            Status::Waiting { number } => format!(
                "{:.12} waits to be pushed: see agentd diff {id}, then agentd approve {number}",
                self.commit
            ),
            Status::Pushing => format!("the work is being pushed to {branch}"),
            Status::Published if summary.result.iter().any(|it| it.changes.refs.len() > 1) => {
                format!(
                    "the branch {branch} has a part of the work; agentd apply {id} gives the other \
                 branches and stashes too"
                )
            }
            Status::Published => format!("the work is on the branch {branch}"),
            Status::Failed { reason } => {
                format!("the push failed (agentd publish {id} tries again): {reason}")
            }
            Status::Withheld { reason } => format!("the work is not published, because {reason}"),
            Status::Denied => "the operator denied the push".into(),
        }
    }
}

/// Why the work must not be pushed.
fn objection(SessionResult { changes, masking, .. }: &SessionResult) -> Option<String> {
    if let Some(name) = changes.credentials_found.first() {
        return Some(format!("it contains the credential {name}"));
    }
    if *masking == Masking::Incomplete {
        return Some("its masking is incomplete, so it may contain a credential".into());
    }
    if let Some(kept) = &changes.kept_checkout {
        return Some(format!("only a part of it is in the record: {}", kept.reason));
    }
    changes.unfinished.map(|unfinished| unfinished.to_string())
}
