//! A session's saved work.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::VariableName;
use crate::publish::unfinished::Unfinished;

/// The work that a session did in its clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    /// The bundle's refs. The first is the one that `changes.patch` shows.
    pub refs: Vec<SavedRef>,
    /// The files in `changes.patch`.
    pub files: usize,
    /// The credentials whose values are in the bundle.
    pub credentials_found: Vec<VariableName>,
    /// Keyed digests of those values, by which a later session tells whether it still knows them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub fingerprints: BTreeSet<String>,
    pub kept_checkout: Option<KeptCheckout>,
    /// What git was in the middle of, if anything. Such work is not published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
    /// Why the work of another task, which this has taken, must not be published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// Whether this has taken work that may be published only after approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_approval: bool,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.refs.is_empty() && self.kept_checkout.is_none()
    }

    /// The ref that is pushed, or that another task takes.
    pub fn work(&self) -> Option<&SavedRef> {
        self.refs.first().filter(|saved| saved.is_own_branch())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SavedRef {
    /// The branch that `agentd apply` creates.
    pub name: String,
    pub commit: String,
    /// Where the session had it: a full ref, `stash@{N}`, or a detached `HEAD`.
    pub source: String,
    pub checked_out: bool,
    /// Whether agentd made the last commit, out of what the session had not committed.
    pub snapshot: bool,
    /// Whether it is a child's or a subagent's branch, which the session did not make its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub set_aside: bool,
}

impl SavedRef {
    /// A stash is what the session chose to leave out.
    pub fn is_own_branch(&self) -> bool {
        !self.set_aside && !self.source.starts_with("stash")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeptCheckout {
    pub path: String,
    pub reason: String,
    /// The paths in it that hold all that the bundle lacks. Without them, that may be anywhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<String>,
    /// Keyed digests of the values that the session held, since nothing has searched this for them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub fingerprints: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Masking {
    Complete,
    /// The session's files were searched without the very values that it was given.
    Incomplete,
}
