//! Tasks and backlogs.

use agentd_core::forge::PullRequest;
use agentd_core::metering::Usage;
use agentd_core::names::{GitRef, ProfileName, SessionId};
use agentd_core::outcome::Ending;
use agentd_core::repo::RepoUrl;
use agentd_core::task::{TaskId, TaskState, WaitKind};
use agentd_core::units::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A piece of work: the sessions that retry, resume or wake from one another.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub task_id: TaskId,
    pub title: String,
    pub profile: ProfileName,
    pub work_unit: Option<String>,
    pub state: TaskState,
    pub waits_for: Option<WaitsFor>,
    /// Oldest first.
    pub sessions: Vec<SessionId>,
    pub spawned_by: Option<TaskId>,
    pub after: Vec<TaskId>,
    /// Of its own sessions, without its children's.
    pub usage: Usage,
    pub pull_request: Option<PullRequest>,
    pub queued_timestamp: Timestamp,
    /// These two are of its last session, once the task has ended.
    pub end_timestamp: Option<Timestamp>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitsFor {
    pub kind: WaitKind,
    /// The question, the time, the tasks or the cause.
    pub text: String,
    pub until: Option<Timestamp>,
    /// Whether nothing but a person can end the wait.
    pub needs_operator: bool,
}

impl WaitsFor {
    /// For someone who follows the session or the task `id`.
    pub fn sentence(&self, id: SessionId) -> String {
        let Self { kind, text, .. } = self;
        match kind {
            WaitKind::Answer => {
                format!("waiting for an answer (agentd say {:.8} TEXT): {text}", id.to_string())
            }
            WaitKind::Time => format!("waiting until {text}"),
            WaitKind::Tasks | WaitKind::Review => format!("waiting for {text}"),
            WaitKind::Quota | WaitKind::Remote => format!("waiting, because {text}"),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskFilter {
    /// Tasks that have ended too. `since` and `failed` imply it.
    #[serde(default)]
    pub all: bool,
    /// Only those that have failed.
    #[serde(default)]
    pub failed: bool,
    pub profile: Option<ProfileName>,
    /// Tasks that had not ended by then.
    pub since: Option<Timestamp>,
}

/// All of its tasks are queued, or none.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backlog {
    pub tasks: Vec<BacklogTask>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BacklogTask {
    /// It becomes the work unit, and counts for the profile and the repository.
    pub key: String,
    pub profile: String,
    pub request: Option<String>,
    pub title: Option<String>,
    pub repo: Option<RepoUrl>,
    #[serde(rename = "ref")]
    pub git_ref: Option<GitRef>,
    pub timeout: Option<String>,
    /// Keys of this backlog, or of an earlier one with the same profile and repository.
    #[serde(default)]
    pub after: Vec<String>,
}

/// A task of a backlog.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddedTask {
    #[serde(flatten)]
    pub task: Task,
    /// False if its key was known.
    pub is_new: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryRequest {
    /// A client that chooses the id can repeat a request whose answer it missed.
    pub session_id: Option<SessionId>,
}
