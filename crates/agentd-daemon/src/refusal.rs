//! Why a request was not carried out.

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    TooMany(String),
    /// The request is sound, and may succeed later.
    #[error("{0:#}")]
    Unavailable(#[from] anyhow::Error),
}
