//! Talking to the operator, as `agentd ask` and `agentd inbox` do.

use std::pin::pin;
use std::time::Duration;

use agentd_guest::talk::{self, Patience};
use agentd_host::blocking;
use agentd_protocol::talk::Park;
use anyhow::Result;

use super::jobs::Jobs;
use super::parking::{Parking, park};

const NO_ANSWER: &str =
    "No answer came. Go on without one if that is safe, or end the session as blocked.";

/// A message that cannot be fetched now stays unread until the next round.
pub async fn inbox() -> Vec<String> {
    blocking(talk::inbox).await.unwrap_or_default()
}

pub async fn ask(
    text: String,
    timeout: Option<Duration>,
    parking: Parking,
    jobs: &mut Jobs,
) -> Result<String> {
    let id = uuid::Uuid::new_v4();
    let patience = Patience::new(timeout.map(|timeout| timeout.max(Duration::from_secs(1))));
    let awaits = Park::Ask { id, text: text.clone() };
    let mut asking = pin!(blocking(move || talk::ask(id, &text, &patience)));

    // The question stays open all along, so the daemon has any answer that comes too late for us.
    let answer = tokio::select! {
        biased;
        () = parking.due(jobs) => {
            park(awaits).await?;
            asking.await
        }
        answer = &mut asking => answer,
    };
    match answer {
        Err(talk::Error::GaveUp) => Ok(NO_ANSWER.into()),
        answer => Ok(answer?),
    }
}
