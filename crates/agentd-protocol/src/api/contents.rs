//! What a session has produced: its output, its conversation and its record's state.

use agentd_core::agent::Line;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::session::Session;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeedQuery {
    /// The position of the first byte of output wanted. Without it, the feed has no output.
    pub from: Option<u64>,
    /// Of the output so far, at most this many bytes from its end.
    pub tail: Option<u64>,
    /// Whether to go on until the session is sealed.
    #[serde(default)]
    pub follow: bool,
}

/// The messages between the output of a session's feed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    Progress(String),
    /// The last message: the session as it is now.
    Session(Box<Session>),
    /// The last message: the record could not be sealed. The daemon keeps trying.
    SealFailed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConversationQuery {
    /// The `next` of the last answer.
    #[serde(default)]
    pub from: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub lines: Vec<Line>,
    /// It equals `from` when there is no more so far.
    pub next: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub ok: bool,
    /// The first hundred.
    pub problems: Vec<String>,
}
