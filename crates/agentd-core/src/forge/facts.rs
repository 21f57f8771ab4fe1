//! What has just been read of a thread.

use std::collections::BTreeMap;

use super::model::{Check, Comment, Issue, Pull};

/// Each part is there if the thread has it.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub issue: Option<IssueFacts>,
    pub pull: Option<PullFacts>,
}

#[derive(Clone, Debug, Default)]
pub struct IssueFacts {
    pub label: String,
    /// `None` if it has been deleted or moved.
    pub issue: Option<Issue>,
    pub comments: Vec<Comment>,
    pub blockers: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct PullFacts {
    /// `None` if it has been deleted.
    pub pull: Option<Pull>,
    pub comments: Vec<Comment>,
    /// Read only while the task waits for a review.
    pub head: Option<HeadFacts>,
}

/// About the commit that the pull request's branch is at.
#[derive(Clone, Debug, Default)]
pub struct HeadFacts {
    pub commit: String,
    pub checks: Vec<Check>,
    /// By the check's id.
    pub log_ends: BTreeMap<String, String>,
    /// The commit of the base, if the head has just been tested against it.
    pub tested_base: Option<String>,
    pub conflicts: Vec<String>,
}
