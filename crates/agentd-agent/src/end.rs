//! How a conversation ends.

use agentd_core::outcome::Outcome;

#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct End {
    pub outcome: Outcome,
    /// The answer or the error.
    pub text: String,
    /// What the model gave to `end_session`.
    pub evidence: Option<String>,
    pub title: Option<String>,
}

impl End {
    pub fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self { outcome, text: text.into(), evidence: None, title: None }
    }
}

impl From<anyhow::Error> for End {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Outcome::InfrastructureFailure, format!("{error:#}"))
    }
}
