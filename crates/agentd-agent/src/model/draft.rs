//! What a model sends back.

use agentd_core::agent::Reply;

/// A reply that is coming in.
#[derive(Default)]
pub struct Draft {
    pub reply: Reply,
    pub stop: Option<Stop>,
}

/// A reply that has come in.
pub struct Completion {
    pub reply: Reply,
    pub stop: Stop,
}

/// Why the model stopped writing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Done,
    CutOff,
    Refused,
    /// The server could not read the model's tool call, and says this.
    Garbled(String),
}
