//! Why a connection is not made.

use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The look-up or the connection itself failed.
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

/// The text goes into the record, and to the session.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("its real name holds the value of a credential")]
    NameHoldsCredential,
    #[error("it is not listed")]
    Unlisted,
    #[error("its address is private, or this machine's own")]
    PrivateAddress,
    #[error("the operator denied it")]
    Denied,
    #[error("the operator did not approve it within {} s", .0.as_secs())]
    Unanswered(Duration),
    #[error("too many other connections wait for the operator")]
    TooManyQuestions,
}
