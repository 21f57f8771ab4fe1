//! What a caller can do about an engine's failure.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another try may well succeed.
    #[error(transparent)]
    Transient(anyhow::Error),
    /// There is room for no other container until one ends.
    #[error(transparent)]
    OutOfCapacity(anyhow::Error),
    /// Another try would fail in the same way.
    #[error(transparent)]
    Fatal(anyhow::Error),
    /// The container has stopped or is no more. A broken link alone never means this.
    #[error("the container vanished before the session ended, as in a reboot{}", in_brackets(.fate))]
    Gone { fate: Option<String> },
}

fn in_brackets(text: &Option<String>) -> String {
    text.as_ref().map(|text| format!(" ({text})")).unwrap_or_default()
}
