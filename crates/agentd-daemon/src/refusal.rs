//! Why a request was not carried out.

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    /// It is invalid for each of these reasons.
    #[error("{0}")]
    Problems(String, Vec<String>),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    TooMany(String),
    /// The request is sound, and may succeed later.
    #[error("{0:#}")]
    Unavailable(#[from] anyhow::Error),
}

/// A session is refused with a sentence.
impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        refusal.to_string()
    }
}
