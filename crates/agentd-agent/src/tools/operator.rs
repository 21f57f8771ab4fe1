//! Talking to the operator, as `agentd ask` and `agentd inbox` do.

use std::time::Duration;

use agentd_guest::talk::{self, Patience};
use agentd_host::blocking;
use anyhow::Result;

const NO_ANSWER: &str =
    "No answer came. Go on without one if that is safe, or end the session as blocked.";

/// A message that cannot be fetched now stays unread until the next round.
pub async fn inbox() -> Vec<String> {
    blocking(talk::inbox).await.unwrap_or_default()
}

pub async fn ask(text: String, timeout: Duration) -> Result<String> {
    let patience = Patience::new(Some(timeout.max(Duration::from_secs(1))));

    match blocking(move || talk::ask(uuid::Uuid::new_v4(), &text, &patience)).await {
        Err(talk::Error::GaveUp) => Ok(NO_ANSWER.into()),
        answer => Ok(answer?),
    }
}
