//! Why a forge has not done what it was asked. No text here holds the token.

use std::time::Duration;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It is down, limits our rate, or has answered with nonsense. A write may have happened.
    #[error("{cause}")]
    Away { cause: String, retry_after: Option<Duration> },
    /// It does not know the token, or shows it no such repository. Nothing works until that is mended.
    #[error("{0}")]
    ShutOut(String),
    /// It will not do this one thing. The text has the cause and the remedy.
    #[error("{0}")]
    Refused(String),
}

/// For a list that an older server does not have, or that can be turned off.
pub(crate) fn empty_if_refused<T>(list: Result<Vec<T>>) -> Result<Vec<T>> {
    match list {
        Err(Error::Refused(_)) => Ok(Vec::new()),
        other => other,
    }
}
