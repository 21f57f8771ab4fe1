//! What `agentd tell`, `ask` and `inbox` say to the daemon.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// One line of JSON from `agentd tell`, `ask` or `inbox`. The reply is one too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Tell(String),
    /// The id stays the same when the question is repeated to a new daemon.
    Ask {
        id: Uuid,
        text: String,
    },
    Inbox,
}

/// The lines to print, or an error.
pub type Reply = Result<Vec<String>, String>;
