//! Takes what an ended session has left into its record. Every ending comes through here.
//!
//! Any step can fail or be cut short, and the whole is then repeated, by this daemon or the next.

use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::secret::NamedSecret;
use agentd_core::sequel::{allowance_of, awaits_review};
use agentd_core::summary::{Activity, SessionResult};
use agentd_core::task::Wait;
use agentd_engine::{Container, Finish};
use anyhow::{Context, Result};
use serde_json::json;

use super::context::Session;
use super::ports::Network;
use super::sealing::Sealing;
use super::secrets;
use crate::clock::now;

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
        self.recall_credentials().await;
        let held = self.credentials.as_deref();
        let secrets = secrets::to_mask(&self.session, held, self.network.as_deref()).await;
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
        let log = record.job_log()?;
        let Ending { outcome, exit_code, .. } = work.ending;
        record.note("ended", json!({ "outcome": outcome, "exit_code": exit_code }));

        let mut ending = work.ending;
        log.explain(&mut ending);
        // Init has masked its output, but only with the values that the session holds.
        let mask = |text: &str| Masker::new(&secrets.values).text(text);
        let mut awaits = log.awaits(&ending, work.answer.as_deref());
        if let Some(Wait::Answer { question }) = &mut awaits {
            *question = mask(question);
        }
        if awaits_review(self.session.summary(), ending.outcome, &work.changes) {
            awaits = Some(Wait::Review);
        }

        Ok(SessionResult {
            end_timestamp: now(),
            ending,
            answer: work.answer,
            proposal: work.proposal,
            verified_by: log
                .verified_by(outcome)
                .map(|words| words.iter().map(|it| mask(it)).collect()),
            retried_as: self.deserves_retry(outcome).then(SessionId::new_v4),
            awaits,
            verify_output: log.verify_output(outcome).map(mask),
            seconds_used: Some(log.seconds_used(self.session.summary().timeout_seconds)),
            output,
            changes: work.changes,
            activity,
            masking: work.masking,
            left_out: work.left_out,
        })
    }

    /// Asks for the values that the session was given, unless they are known.
    async fn recall_credentials(&mut self) {
        let summary = self.session.summary();
        if !summary.holds_secrets() || !summary.was_prepared() {
            self.credentials = Some(Vec::new());
        }
        if self.credentials.is_none()
            && let Some(container) = &mut self.container
        {
            self.credentials = container.credentials().await;
        }
    }

    fn deserves_retry(&self, outcome: Outcome) -> bool {
        let summary = self.session.summary();
        let allowed = self.session.profile().map_or(0, |profile| profile.retries);
        let used = allowance_of(summary).retries;
        outcome == Outcome::InfrastructureFailure
            && used < allowed
            && self.session.live.stopped_by().is_none()
    }
}
