//! An error with an exit code of its own. Any other exits 1.

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: u8,
    pub message: String,
    /// Lines to print below the message.
    pub details: Vec<String>,
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { code: 2, message: message.into(), details: Vec::new() }
    }

    pub fn infrastructure(message: impl Into<String>) -> Self {
        Self { code: 6, ..Self::usage(message) }
    }
}
