//! Talking to the operator, as `agentd ask` and `agentd inbox` do.

use std::io::ErrorKind;
use std::time::Duration;

use agentd_guest::exchange;
use agentd_host::blocking;
use agentd_protocol::talk::Request;
use anyhow::Result;

const NO_ANSWER: &str =
    "No answer came. Go on without one if that is safe, or end the session as blocked.";

/// A message that cannot be fetched now stays unread until the next round.
pub async fn inbox() -> Vec<String> {
    match blocking(|| exchange(&Request::Inbox, None)).await {
        Ok(Ok(messages)) => messages,
        _ => Vec::new(),
    }
}

pub async fn ask(text: String, timeout: Duration) -> Result<String> {
    let question = Request::Ask { id: uuid::Uuid::new_v4(), text };
    let timeout = timeout.max(Duration::from_secs(1));

    match blocking(move || exchange(&question, Some(timeout))).await {
        Ok(Ok(answer)) => Ok(answer.concat()),
        Ok(Err(refusal)) => Err(anyhow::Error::msg(refusal)),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(NO_ANSWER.into()),
        Err(error) => Err(error.into()),
    }
}
