//! Takes what an ended session has left into its record. Every ending comes through here.
//!
//! Any step can fail or be cut short, and the whole is then repeated, by this daemon or the next.

use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::secret::NamedSecret;
use agentd_core::summary::{Activity, Masking, SessionResult};
use agentd_engine::{Container, Finish};
use anyhow::{Context, Result};
use serde_json::json;

use super::context::Session;
use super::ports::{Network, Secrets};
use super::sealing::Sealing;
use crate::clock::now;
use crate::credentials;

pub struct Collecting {
    session: Session,
    ending: Ending,
    /// These two are `None` if the set-up did not get that far.
    container: Option<Box<dyn Container>>,
    network: Option<Box<dyn Network>>,
    /// The values that the session was given, if they are known.
    credentials: Option<Vec<NamedSecret>>,
    /// Whether init has reported that it is the last process.
    is_quiet: bool,
}

impl Collecting {
    pub fn new(
        session: Session,
        ending: Ending,
        container: Option<Box<dyn Container>>,
        network: Option<Box<dyn Network>>,
    ) -> Self {
        Self { session, ending, container, network, credentials: None, is_quiet: false }
    }

    /// Adds what only a daemon that followed the job knows.
    pub fn knowing(self, credentials: Option<Vec<NamedSecret>>, is_quiet: bool) -> Self {
        Self { credentials, is_quiet, ..self }
    }

    pub async fn run(mut self) -> Sealing {
        let result = match self.session.summary().result.clone() {
            Some(stored) => stored,
            None => self.collect_persistently().await,
        };
        // Stored first, because the next phase takes away what the result was made from.
        self.session.entry.summary.result = Some(result.clone());
        self.session.store_persistently().await;
        Sealing::new(self.session, self.container, result)
    }

    async fn collect_persistently(&mut self) -> SessionResult {
        loop {
            match self.collect().await {
                Ok(result) => return result,
                Err(error) => self.session.pause_after(&error).await,
            }
        }
    }

    async fn collect(&mut self) -> Result<SessionResult> {
        let mut secrets = self.held_secrets().await;
        secrets.values.extend(self.withheld_secrets().await);
        self.session.mask_in_errors(secrets.values.clone());

        if let Some(container) = &mut self.container {
            let credentials = self.credentials.as_deref();
            container.retrieve(Finish { is_quiet: self.is_quiet, credentials }).await?;
        }
        let activity = match &mut self.network {
            Some(network) => network.close().await,
            None => Activity::default(),
        };

        let Session { record, workspace, entry, .. } = &mut self.session;
        record.open(&entry.summary).await?;
        let work = workspace.save(&entry.summary, self.ending.clone(), &secrets).await?;
        let output = record.finish_output(&entry.summary).await;
        let output = output.context("cannot write output.log")?;
        let Ending { outcome, exit_code, .. } = work.ending;
        record.note("ended", json!({ "outcome": outcome, "exit_code": exit_code }));

        Ok(SessionResult {
            end_timestamp: now(),
            ending: work.ending,
            answer: work.answer,
            retried_as: self.deserves_retry(outcome).then(SessionId::new_v4),
            awaits: None,
            verify_output: None,
            seconds_used: None,
            output,
            changes: work.changes,
            activity,
            masking: work.masking,
            left_out: work.left_out,
        })
    }

    /// The session's own values if anyone still knows them, else those that the sources give now.
    async fn held_secrets(&mut self) -> Secrets {
        let summary = self.session.summary();
        if !summary.holds_secrets() || !summary.was_prepared() {
            self.credentials = Some(Vec::new());
        }
        if self.credentials.is_none()
            && let Some(container) = &mut self.container
        {
            self.credentials = container.credentials().await;
        }
        if let Some(known) = &self.credentials {
            return Secrets { values: known.clone(), masking: Masking::Complete };
        }

        let mut values = Vec::new();
        for credential in self.session.profile().iter().flat_map(|profile| &profile.credentials) {
            values.extend(credentials::read(credential, &self.session.config.folder).await);
        }
        Secrets { values, masking: Masking::Incomplete }
    }

    /// The session was never given these, but a mount could have shown it one.
    async fn withheld_secrets(&self) -> Vec<NamedSecret> {
        let mut values: Vec<_> = self.network.iter().flat_map(|it| it.brokered()).collect();
        let summary = self.session.summary();
        let Some(profile) = self.session.profile() else { return values };
        if !summary.was_prepared() {
            return values;
        }

        for credential in &profile.credentials {
            let is_known = values.iter().any(|known| known.name == credential.name);
            if !credential.hosts.is_empty() && !is_known {
                values.extend(credentials::read(credential, &self.session.config.folder).await);
            }
        }
        values.extend(credentials::repo_token(profile, &summary.repo_url));
        values
    }

    fn deserves_retry(&self, outcome: Outcome) -> bool {
        let retries = self.session.profile().map_or(0, |profile| profile.retries);
        outcome == Outcome::InfrastructureFailure
            && self.session.summary().attempt <= retries
            && self.session.live.stopped_by().is_none()
    }
}
