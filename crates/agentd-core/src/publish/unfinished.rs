//! Work that git was in the middle of, which is never pushed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
