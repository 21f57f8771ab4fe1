//! What a session says to the daemon: to its operator, and about its task and its children.

use agentd_core::outcome::Ending;
use agentd_core::task::{TaskId, TaskState};
use agentd_core::units::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// One line of JSON. The reply is one too. An id stays the same when a request is repeated to a new
/// daemon. A child is named by its id or a prefix of that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Tell(String),
    Ask {
        id: Uuid,
        text: String,
    },
    Inbox,
    Park(Park),
    /// The reply is the child's id.
    Spawn {
        id: Uuid,
        profile: String,
        request: String,
        title: Option<String>,
    },
    /// The reply is a [`ChildNews`] for each child, once each has ended or is blocked. Without
    /// `children`, it is about all of them.
    Wait {
        children: Vec<String>,
        /// The caller can deal with a child's question, failure or stall, and hears of it at once.
        is_attentive: bool,
    },
    /// The reply is a [`ChildWork`], and its two files follow the line.
    Work {
        child: String,
    },
    /// Answers a child, leaves it a message, or wakes it.
    Say {
        id: Uuid,
        child: String,
        text: String,
    },
    Stop {
        child: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Park {
    Until(Timestamp),
    /// The id is that of an `Ask` that the session has given up waiting in, or else a new one.
    Ask {
        id: Uuid,
        text: String,
    },
    /// Without any, the open children. If there are none, the task waits for the operator's word.
    Children(Vec<String>),
}

/// The lines to print, or an error.
pub type Reply = Result<Vec<String>, String>;

/// How a child stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChildNews {
    pub task_id: TaskId,
    pub title: String,
    pub state: TaskState,
    /// Of its last session, unless another is under way.
    pub ending: Option<Ending>,
    /// The built-in agent's last word.
    pub answer: Option<String>,
    pub question: Option<String>,
    pub is_stalled: bool,
    /// Whether it has work for the parent's clone, which [`Request::Work`] fetches.
    pub has_work: bool,
    pub left_behind: Option<LeftBehind>,
}

/// Work of a child's that its parent does not get.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftBehind {
    pub session_id: Uuid,
    /// What it is, and where.
    pub text: String,
}

impl ChildNews {
    pub fn headline(&self) -> String {
        let reason = self.ending.as_ref().and_then(|ending| ending.reason.as_ref());
        let how = match (&self.question, reason) {
            (Some(question), _) => format!("asks: {question}"),
            _ if self.is_stalled => "has stalled".into(),
            (None, Some(reason)) => format!("{}: {reason}", self.state),
            (None, None) => self.state.to_string(),
        };
        let rest = self.left_behind.as_ref().map(|it| format!(". Not handed over: {}", it.text));
        format!("{} ({}) {how}{}", self.task_id, self.title, rest.unwrap_or_default())
    }
}

/// A child's commits, as a pack and its index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChildWork {
    pub commit: String,
    /// The files are `pack-NAME.pack` and `pack-NAME.idx`, and follow in that order.
    pub name: String,
    pub pack_bytes: u64,
    pub index_bytes: u64,
}
