//! The one way in for a run, whoever asks for it.

use std::fs;
use std::sync::Arc;

use agentd_core::admission::{QUEUE_LIMIT, back_off};
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::summary::{Summary, Trigger};
use agentd_host::{blocking, file};
use agentd_protocol::api::{Input, ResumeRequest, RunRequest};
use anyhow::Context;

use super::Daemon;
use crate::now;
use crate::store::ledger::Entry;
use crate::store::state_dir::SessionDir;

/// Why a request was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unknown(String),
    /// The request is sound, and may succeed later.
    #[error("{0:#}")]
    Unavailable(#[from] anyhow::Error),
}

impl Daemon {
    /// Returns once the run is on disk.
    pub(super) async fn submit(
        self: &Arc<Self>,
        request: RunRequest,
        trigger: Trigger,
    ) -> Result<Entry, Refusal> {
        let summary = self.summarize(&request, trigger)?;
        self.enter(summary, request.inputs).await
    }

    pub(super) async fn resume(
        self: &Arc<Self>,
        parent: Entry,
        resume: ResumeRequest,
    ) -> Result<Entry, Refusal> {
        let Entry { summary: parent, phase, .. } = parent;
        if phase != Phase::Sealed {
            return Err(Refusal::Invalid(format!(
                "session {} has not ended; wait for it, or stop it",
                parent.session_id
            )));
        }
        let inputs = self.inputs_of(&parent).await?;
        let request = RunRequest {
            session_id: resume.session_id,
            profile: parent.profile.to_string(),
            repo: Some(parent.repo_url),
            git_ref: parent.git_ref,
            work_unit: parent.work_unit,
            request: resume.request.or(parent.request),
            timeout: resume.timeout,
            inputs,
        };
        let summary = Summary {
            parent: Some(parent.session_id),
            ..self.summarize(&request, Trigger::Resume)?
        };
        self.enter(summary, request.inputs).await
    }

    /// The next attempt after `failed`, staged but not yet in the ledger.
    pub(super) async fn stage_retry(
        &self,
        failed: &Summary,
        id: SessionId,
    ) -> anyhow::Result<Entry> {
        let not_before = Some(now().plus(back_off(failed.attempt)));
        let entry = Entry {
            phase: Phase::Queued,
            summary: failed.retry(id, now()),
            not_before,
            publication: None,
        };
        self.stage(entry, self.inputs_of(failed).await?).await
    }

    pub(super) fn summarize(
        &self,
        request: &RunRequest,
        trigger: Trigger,
    ) -> Result<Summary, Refusal> {
        let config = self.config();
        let profile = config.profile(&request.profile).map_err(Refusal::Unknown)?;
        let id = request.session_id.unwrap_or_else(SessionId::new_v4);
        crate::run_request::summarize(request, profile, trigger, id, now())
            .map_err(Refusal::Invalid)
    }

    async fn enter(
        self: &Arc<Self>,
        summary: Summary,
        inputs: Vec<Input>,
    ) -> Result<Entry, Refusal> {
        // A task of its own, because a client that vanishes must not stop this half way.
        let daemon = Arc::clone(self);
        let entering = tokio::spawn(async move {
            let _turn = daemon.intake.lock().await;
            if let Some(repeated) = daemon.ledger.get(summary.session_id).await? {
                return Ok(repeated);
            }
            anyhow::ensure!(
                !daemon.board.is_draining(),
                "the daemon is shutting down, and takes no new runs"
            );
            anyhow::ensure!(
                daemon.board.queued() < QUEUE_LIMIT,
                "the queue is full, with {QUEUE_LIMIT} runs; wait, or raise max_sessions"
            );
            anyhow::ensure!(
                !daemon.record_of(&summary).path().exists(),
                "there is already a record with this session_id"
            );
            daemon.reserves.check_room()?;
            let entry = daemon
                .stage(
                    Entry { phase: Phase::Queued, summary, not_before: None, publication: None },
                    inputs,
                )
                .await?;
            let Summary { session_id, profile, trigger, .. } = &entry.summary;
            if let Err(error) = daemon.ledger.put(vec![entry.clone()]).await {
                daemon.state.discard(&daemon.state.session(*session_id).0)?;
                return Err(error);
            }
            tracing::info!(
                event = "runner.session_queued", %session_id, %profile, %trigger, "run accepted"
            );
            daemon.enqueue(entry.clone());
            Ok(entry)
        });
        let entered = entering.await.context("the intake failed")?;
        Ok(entered.inspect_err(|_| self.metrics.refused(super::metrics::Refused::Run))?)
    }

    async fn stage(&self, entry: Entry, inputs: Vec<Input>) -> anyhow::Result<Entry> {
        let (folder, sessions) =
            (self.state.session(entry.summary.session_id), self.state.sessions());
        let staged =
            blocking(move || write_request(&folder, &entry, &inputs, &sessions).map(|()| entry));
        staged.await.context("cannot write to the state folder")
    }

    async fn inputs_of(&self, earlier: &Summary) -> anyhow::Result<Vec<Input>> {
        let (folder, names) = (self.record_of(earlier).input(), earlier.inputs.clone());
        let read = move |name: agentd_core::names::InputName| {
            Ok(Input { content: fs::read(folder.join(name.as_str()))?, name })
        };
        blocking(move || names.into_iter().map(read).collect::<std::io::Result<_>>())
            .await
            .context("cannot read the earlier session's inputs")
    }
}

fn write_request(
    folder: &SessionDir,
    entry: &Entry,
    inputs: &[Input],
    sessions: &std::path::Path,
) -> anyhow::Result<()> {
    fs::create_dir_all(&folder.0)?;
    fs::write(folder.request(), serde_json::to_vec(entry)?)?;
    if !inputs.is_empty() {
        fs::create_dir_all(folder.inputs())?;
        for input in inputs {
            let path = folder.inputs().join(input.name.as_str());
            fs::write(&path, &input.content)?;
            file::sync(&path)?;
        }
        [&folder.inputs(), &folder.0, sessions].into_iter().try_for_each(file::sync)?;
    }
    Ok(())
}
