//! What is to be done for a thread. Each is stored before it is done, and can be done twice.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::marker::Marker;
use super::model::Subject;
use super::pull_request::PullRequest;
use crate::outcome::Ending;
use crate::task::{TaskId, Wake};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Start(Start),
    /// A person has asked for more. The task starts afresh.
    WakeForSender(Wake),
    /// Nobody has asked, so the task goes on with what it has left.
    WakeForTrouble(Wake),
    Answer {
        id: Uuid,
        text: String,
    },
    /// Ends the task, in a record that says why.
    Close {
        ending: Ending,
        pull_request: Option<PullRequest>,
    },
    Comment {
        subject: Subject,
        marker: Marker,
        text: String,
    },
    /// Posts or rewrites the status comment.
    Status {
        issue: u64,
        text: String,
    },
    /// For the operator.
    Notice(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub task: TaskId,
    pub title: String,
    pub request: String,
    /// With that pull request's branch, for a task that takes over from one whose records are gone.
    pub pull: Option<(PullRequest, String)>,
}
