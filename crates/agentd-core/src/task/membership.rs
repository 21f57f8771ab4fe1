//! What a session knows of its task. This is part of `session.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::wake::{Cause, Wake};
use crate::changes::{Changes, Masking};
use crate::forge::pull_request::{PullRequest, PullState};
use crate::names::SessionId;
use crate::trigger::Trigger;
use crate::units::Timestamp;

/// The id of the task's first session.
pub type TaskId = SessionId;

/// How many generations a tree may have, its root included.
pub const MAX_DEPTH: usize = 4;
pub const MAX_TREE_TASKS: usize = 100;

/// A record of 0.1.0 has none of this, and is a task of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Membership {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The `trigger` of the task's first session, in a later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Trigger>,
    /// The task that spawned this one comes last, and the root of the tree first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<TaskId>,
    /// Whether one of those has a budget, against which this task's spending counts too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_budget_above: bool,
    /// The tasks that had to be done before this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<TaskId>,
    /// Set for a child that shares its parent's repository. The parent takes its work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<Handover>,
    /// The issue that the task is for, on the forge of its profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<u64>,
    /// Set if the task's work becomes a pull request. Each of its sessions adds to this branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_branch: Option<String>,
    /// As it stood when this session was queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    /// The task that opened that pull request, if its records are gone and it had no issue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub takes_over: Option<TaskId>,
    /// Whether an earlier session has left work or a wait, or someone has written to the task. Then
    /// `precheck` cannot find that there is nothing to do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_under_way: bool,
    /// Why this session carries the task on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake: Option<Wake>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowance: Option<Allowance>,
    /// The predecessors' sessions whose work was merged into this session's clone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<SessionId>,
    /// The paths in which that merge, or one for the pull request, left conflicts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
}

impl Membership {
    pub fn spawned_by(&self) -> Option<TaskId> {
        self.ancestors.last().copied()
    }

    pub fn is_attended(&self) -> bool {
        self.allowance.is_some_and(|allowance| allowance.is_attended)
    }

    pub fn follows_outage(&self) -> bool {
        self.wake.as_ref().is_some_and(|wake| wake.cause == Cause::Outage)
    }

    /// Whether the pull request has been merged since the task's session with `earlier` was queued,
    /// so that the base has that session's work.
    pub fn is_merged_since(&self, earlier: &Self) -> bool {
        let is_merged = self.pull_request.as_ref().is_some_and(|it| it.state == PullState::Merged);
        is_merged && self.pull_request != earlier.pull_request
    }

    /// What the task's next session starts with.
    pub fn lasting(&self) -> Self {
        Self { wake: None, merged: Vec::new(), conflicts: Vec::new(), ..self.clone() }
    }
}

/// A parent's work, as it was when it spawned a child. The bundle is in the parent's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Handover {
    /// The bundle is named after it.
    pub child: TaskId,
    /// The parent's session.
    pub session_id: SessionId,
    /// What that had started from.
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub changes: Changes,
    pub masking: Masking,
}

/// What the task has drawn on since a person last asked for a session.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allowance {
    /// When that was. The sessions from then on share one budget.
    pub since: Timestamp,
    /// The task's whole `timeout`. The session's own is what is left of it.
    pub timeout_seconds: f64,
    /// The sessions that have started by themselves since then, this one included.
    pub wakes: u32,
    pub retries: u32,
    pub failed_verifies: u32,
    /// The wakes by a failed check or a conflict.
    #[serde(default)]
    pub followups: u32,
    /// Whether the person is watching, and would rather hear that the run cannot begin than wait.
    pub is_attended: bool,
}

impl Allowance {
    pub fn fresh(since: Timestamp, timeout_seconds: f64, is_attended: bool) -> Self {
        Self {
            since,
            timeout_seconds,
            wakes: 0,
            retries: 0,
            failed_verifies: 0,
            followups: 0,
            is_attended,
        }
    }
}
