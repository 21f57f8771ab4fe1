//! The values that a session's files must be searched for, across restarts of the daemon.

use std::time::Duration;

use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::secret::NamedSecret;
use agentd_core::summary::Masking;
use agentd_host::escrow::Escrow;

use super::Session;
use super::link::Link;
use crate::credentials;

impl Session {
    /// The session's own values if anyone still knows them, else those that the sources give now.
    pub(super) async fn secrets(&mut self) -> (Vec<NamedSecret>, Masking) {
        let summary = &self.entry.summary;
        if !summary.holds_secrets() || !summary.was_prepared() {
            return (Vec::new(), Masking::Complete);
        }
        self.credentials = self.credentials.take().or_else(|| self.deposited_secrets());
        if self.credentials.is_none()
            && let Ok(Ok((link, greeting))) =
                tokio::time::timeout(Duration::from_secs(5), Link::reconnect(&self.folder)).await
        {
            (self.link, self.credentials) = (Some(link), Some(greeting.unwrap_or_default()));
        }
        if let Some(known) = &self.credentials {
            return (known.clone(), Masking::Complete);
        }
        let mut current = Vec::new();
        for credential in self.profile().iter().flat_map(|profile| &profile.credentials) {
            current.extend(credentials::read(credential, &self.config.folder).await);
        }
        (current, Masking::Incomplete)
    }

    /// The session was never given these, but a mount could have shown it one.
    pub(super) async fn withheld_secrets(&self) -> Vec<NamedSecret> {
        let mut secrets: Vec<NamedSecret> =
            self.passage.iter().flat_map(|passage| passage.keys.brokered()).collect();
        let Some(profile) = self.profile().ok().filter(|_| self.entry.summary.was_prepared())
        else {
            return secrets;
        };
        for credential in
            profile.credentials.iter().filter(|credential| !credential.hosts.is_empty())
        {
            if secrets.iter().all(|known| known.name != credential.name) {
                secrets.extend(credentials::read(credential, &self.config.folder).await);
            }
        }
        secrets.into_iter().chain(self.repo_token()).collect()
    }

    /// For an error, which may quote a name that the session chose.
    pub(super) fn masked(&self, text: &str) -> String {
        let brokered = self.passage.iter().flat_map(|passage| passage.keys.brokered());
        let known: Vec<_> = self.credentials.iter().flatten().cloned().chain(brokered).collect();
        Masker::new(&known).text(text)
    }

    pub(super) fn repo_token(&self) -> Option<NamedSecret> {
        let remote =
            credentials::remote(self.profile().ok()?, &self.entry.summary.repo_url).ok()?;
        remote.token.map(|token| token.secret)
    }

    /// Init is the one other holder of the values. Says whether a next daemon would know them
    /// without it.
    pub(super) fn deposit_secrets(&self) -> bool {
        let deposit = |values| self.escrow().deposit(&serde_json::to_vec(&(self.id(), values))?);
        !self.entry.summary.holds_secrets()
            || self.deposited_secrets().is_some()
            || self.credentials.as_ref().is_some_and(|values| deposit(values).is_ok())
    }

    pub(super) fn clear_deposit(&self) {
        // One that cannot be read was cut short by a kill.
        if self.deposit().is_none_or(|(owner, _)| owner == self.id()) {
            self.escrow().clear();
        }
    }

    fn deposited_secrets(&self) -> Option<Vec<NamedSecret>> {
        self.deposit().filter(|(owner, _)| *owner == self.id()).map(|(_, values)| values)
    }

    fn deposit(&self) -> Option<(SessionId, Vec<NamedSecret>)> {
        serde_json::from_slice(&self.escrow().read()?).ok()
    }

    fn escrow(&self) -> Escrow {
        Escrow::named(self.id().as_fields().0)
    }
}
