//! Lets the operator know when a forge cannot be followed.

use std::time::Duration;

use agentd_core::names::ProfileName;
use agentd_core::notice::Occasion;
use agentd_core::units::Timestamp;
use agentd_protocol::api::Filter;
use tokio::sync::watch;

use super::site::ForgeParts;
use crate::clock::now;

/// A forge that is away for less has cost nothing but time.
const PATIENCE: Duration = Duration::from_secs(3600);
const BETWEEN_NOTICES: Duration = Duration::from_secs(24 * 3600);

pub struct Trouble {
    profile: ProfileName,
    /// Its cause, for clients.
    cause: watch::Sender<Option<String>>,
    since: Option<Timestamp>,
    told: Option<Timestamp>,
}

impl Trouble {
    pub fn new(profile: ProfileName, cause: watch::Sender<Option<String>>) -> Self {
        Self { profile, cause, since: None, told: None }
    }

    pub fn end(&mut self) {
        if self.since.take().is_some() {
            self.cause.send_replace(None);
            tracing::info!(event = "forge.back", profile = %self.profile, "the forge is followed again");
        }
    }

    pub async fn note(&mut self, parts: &ForgeParts, error: &anyhow::Error) {
        let cause = format!("{error:#}");
        if self.cause.send_replace(Some(cause.clone())).as_ref() != Some(&cause) {
            let profile = &self.profile;
            tracing::warn!(event = "forge.failed", %profile, cause, "the next look tries again");
        }

        let since = *self.since.get_or_insert_with(now);
        let will_last = matches!(
            error.downcast_ref(),
            Some(agentd_forge::Error::ShutOut(_) | agentd_forge::Error::Refused(_))
        );
        let is_told = self.told.is_some_and(|told| now().since(told) < BETWEEN_NOTICES);
        if !is_told && (will_last || now().since(since) >= PATIENCE) {
            self.tell(parts, &cause).await;
        }
    }

    /// A notice is about a session, so a profile that has never run has only the log and `report`.
    async fn tell(&mut self, parts: &ForgeParts, cause: &str) {
        let filter = Filter {
            all: true,
            profile: Some(self.profile.clone()),
            limit: Some(1),
            ..Filter::default()
        };
        let Some(newest) = parts.intake.ledger.list(filter).await.into_iter().flatten().next()
        else {
            return;
        };
        let text = format!("the forge of profile {} cannot be followed: {cause}", self.profile);
        parts.notifier.announce(newest.summary.session_id, Occasion::Outage, text);
        self.told = Some(now());
    }
}
