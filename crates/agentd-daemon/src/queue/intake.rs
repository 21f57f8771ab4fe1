//! The one way in for a run, whoever asks for it.

use std::sync::Arc;

use agentd_core::admission::QUEUE_LIMIT;
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::summary::{Summary, Trigger};
use agentd_protocol::api::{Input, ResumeRequest, RunRequest};
use anyhow::{Context, ensure};
use tokio::sync::Mutex;

use super::dispatcher::Queue;
use super::run_request;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::disk::Reserves;
use crate::logging::session_span;
use crate::metrics::{Metrics, Refused};
use crate::refusal::Refusal;
use crate::store::ledger::{Entry, Ledger};
use crate::store::records::Records;
use crate::store::requests::Requests;

pub struct Intake {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub requests: Arc<Requests>,
    pub reserves: Arc<Reserves>,
    pub queue: Arc<Queue>,
    pub metrics: Arc<Metrics>,
    /// Runs enter one at a time, which keeps the queue in the ledger's order.
    pub turn: Mutex<()>,
}

impl Intake {
    /// Returns once the run is on disk.
    pub async fn submit(
        self: &Arc<Self>,
        request: RunRequest,
        trigger: Trigger,
    ) -> Result<Entry, Refusal> {
        let summary = self.summarize(&request, trigger)?;
        self.enter(summary, request.inputs).await
    }

    pub async fn resume(
        self: &Arc<Self>,
        Entry { summary: parent, phase, .. }: Entry,
        resume: ResumeRequest,
    ) -> Result<Entry, Refusal> {
        let id = parent.session_id;
        if phase != Phase::Sealed {
            let problem = format!("session {id} has not ended; wait for it, or stop it");
            return Err(Refusal::Invalid(problem));
        }
        let request = RunRequest {
            inputs: self.requests.inputs_of(&parent).await?,
            session_id: resume.session_id,
            profile: parent.profile.to_string(),
            repo: Some(parent.repo_url),
            git_ref: parent.git_ref,
            work_unit: parent.work_unit,
            request: resume.request.or(parent.request),
            timeout: resume.timeout,
            ..RunRequest::default()
        };
        let summary = Summary { parent: Some(id), ..self.summarize(&request, Trigger::Resume)? };
        self.enter(summary, request.inputs).await
    }

    /// The session that the request would become.
    pub fn summarize(&self, request: &RunRequest, trigger: Trigger) -> Result<Summary, Refusal> {
        let config = self.config.get();
        let profile = config.profile(&request.profile).map_err(Refusal::Unknown)?;
        let id = request.session_id.unwrap_or_else(SessionId::new_v4);
        run_request::summarize(request, profile, trigger, id, now()).map_err(Refusal::Invalid)
    }

    async fn enter(
        self: &Arc<Self>,
        summary: Summary,
        inputs: Vec<Input>,
    ) -> Result<Entry, Refusal> {
        // A task of its own, because a client that vanishes must not stop this half way.
        let entering = tokio::spawn(Arc::clone(self).store_and_queue(summary, inputs));
        let entered = entering.await.context("the intake failed")?;
        if entered.is_err() {
            self.metrics.refused(Refused::Run);
        }
        Ok(entered?)
    }

    async fn store_and_queue(
        self: Arc<Self>,
        summary: Summary,
        inputs: Vec<Input>,
    ) -> anyhow::Result<Entry> {
        let _turn = self.turn.lock().await;
        if let Some(repeated) = self.ledger.get(summary.session_id).await? {
            return Ok(repeated);
        }
        self.check_acceptable(&summary)?;

        let entry = self.requests.stage(summary, inputs, None).await?;
        if let Err(error) = self.ledger.put(vec![entry.clone()]).await {
            self.requests.unstage(entry.summary.session_id)?;
            return Err(error);
        }
        let span = session_span(&entry.summary);
        tracing::info!(
            parent: &span, event = "runner.session_queued",
            trigger = %entry.summary.trigger, "run accepted"
        );
        self.queue.add(entry.clone());
        Ok(entry)
    }

    fn check_acceptable(&self, summary: &Summary) -> anyhow::Result<()> {
        ensure!(!self.queue.is_draining(), "the daemon is shutting down, and takes no new runs");
        ensure!(
            self.queue.length() < QUEUE_LIMIT,
            "the queue is full, with {QUEUE_LIMIT} runs; wait, or raise max_sessions"
        );
        ensure!(
            !self.records.of(summary).path().exists(),
            "there is already a record with this session_id"
        );
        self.reserves.check_room()
    }
}
