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
    /// The commits of its branch and of its base. The rest is about these, and all of it is read
    /// only while the task waits for a review.
    pub head: Option<String>,
    pub base_head: Option<String>,
    pub checks: Vec<Check>,
    /// By the check's id.
    pub log_ends: BTreeMap<String, String>,
    pub conflicts: Vec<String>,
}
