//! Talking to the operator, as `agentd ask` and `agentd inbox` do.

use std::io::ErrorKind;
use std::time::Duration;

use agentd_guest::exchange;
use agentd_host::blocking;
use agentd_protocol::talk::Request;
use anyhow::Result;

/// A message that cannot be fetched now stays unread until the next round.
pub async fn inbox() -> Vec<String> {
    blocking(|| exchange(&Request::Inbox, None)).await.ok().and_then(Result::ok).unwrap_or_default()
}

pub async fn ask(text: String, patience: Duration) -> Result<String> {
    let question = Request::Ask { id: uuid::Uuid::new_v4(), text };
    match blocking(move || exchange(&question, Some(patience.max(Duration::from_secs(1))))).await {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Ok("No answer came. Go on without one if that is safe, or end the session as blocked."
                .into())
        }
        reply => Ok(reply?.map_err(anyhow::Error::msg)?.concat()),
    }
}
