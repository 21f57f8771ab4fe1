//! Leaving a long wait to the daemon, which needs no container for it.

use std::future::pending;
use std::time::Duration;

use agentd_core::agent::Settings;
use agentd_core::units::Timestamp;
use agentd_guest::talk;
use agentd_host::blocking;
use agentd_protocol::talk::Park;
use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use super::jobs::Jobs;
use crate::console;

pub const SLEPT: &str = "The time has passed.";

/// The error of a call whose result comes in a later session. The agent must exit now.
#[derive(Debug, thiserror::Error)]
#[error("the session is parked")]
pub struct Parked;

#[derive(Clone, Copy)]
pub struct Parking {
    after: Option<Duration>,
}

impl Parking {
    pub fn new(settings: &Settings) -> Self {
        Self { after: settings.park_after_ms.map(Duration::from_millis) }
    }

    /// The same, but no sooner than `least`.
    pub fn at_least(self, least: Duration) -> Self {
        Self { after: self.after.map(|after| after.max(least)) }
    }

    /// Returns once the agent has had no job running for long enough.
    pub async fn due(self, jobs: &mut Jobs) {
        jobs.wait_for_all().await;
        match self.after {
            None => pending().await,
            Some(Duration::ZERO) => {}
            Some(after) => sleep(after).await,
        }
    }

    /// It is known how long this wait is, so a long one parks at once.
    pub async fn sleep(self, length: Duration, jobs: &mut Jobs) -> Result<String> {
        let end = Instant::now() + length;
        let _ = tokio::time::timeout_at(end, jobs.wait_for_all()).await;

        let left = end.saturating_duration_since(Instant::now());
        if self.after.is_some_and(|after| left > after) {
            park(Park::Until(Timestamp::from(chrono::Utc::now()).plus(left))).await?;
        }
        sleep_until(end).await;
        Ok(SLEPT.into())
    }
}

/// Returns `Ok` if the daemon refuses, and the wait has to go on here.
pub async fn park(awaits: Park) -> Result<(), Parked> {
    let Err(error) = blocking(move || talk::park(awaits)).await else { return Err(Parked) };
    console::warn(&format!("the session cannot be parked: {error}"));
    Ok(())
}
