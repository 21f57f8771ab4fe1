//! Carries on a task that has ended: `retry` and `resume`.

use std::sync::Arc;

use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::sequel;
use agentd_core::summary::{Summary, Trigger};
use agentd_core::task::{Membership, TaskId, TaskState, WaitKind};
use agentd_protocol::api::{ResumeRequest, RetryRequest, RunRequest};

use super::history::{History, state_of};
use crate::clock::now;
use crate::live::Presenter;
use crate::outages::Applicant;
use crate::queue::{Intake, Turn, after_predecessors};
use crate::refusal::Refusal;
use crate::store::ledger::{Entry, Ledger};
use crate::store::requests::{Request, Requests};

pub struct Restarter {
    pub ledger: Ledger,
    pub requests: Arc<Requests>,
    pub intake: Arc<Intake>,
    pub presenter: Arc<Presenter>,
}

impl Restarter {
    pub async fn retry(&self, task: TaskId, retry: RetryRequest) -> Result<Entry, Refusal> {
        let id = retry.session_id.unwrap_or_else(SessionId::new_v4);
        let turn = self.intake.turn().await;
        if let Some(repeated) = self.ledger.get(id).await? {
            return Ok(repeated);
        }

        let history = History::read(&self.ledger, task).await?;
        if self.probe_for(history.latest()) {
            return Ok(history.latest().clone());
        }

        let failed = history.latest();
        let problem = match state_of(failed) {
            TaskState::Failed | TaskState::Cancelled => {
                let next = sequel::next(&failed.summary, id, now());
                let mut summary = sequel::as_retry(next, &failed.summary);
                sequel::start_afresh(&mut summary, now());
                return self.carry_on(turn, &history, summary).await;
            }
            TaskState::Done => "is done; agentd say or agentd resume gives it more to do".into(),
            _ => self.why_open(failed),
        };
        Err(Refusal::Invalid(format!("task {task} {problem}")))
    }

    fn why_open(&self, latest: &Entry) -> String {
        match self.presenter.waits_for(latest) {
            Some(wait) if wait.kind == WaitKind::Answer => {
                format!("is {}", wait.sentence(latest.summary.task_id()))
            }
            _ => "has not ended; agentd tasks says how it stands".into(),
        }
    }

    /// Says whether the session waits for an outage. If so, that is probed at once.
    fn probe_for(&self, latest: &Entry) -> bool {
        let applicant = Applicant::from(&latest.summary);
        let mut gate = self.intake.queue.outages.gate();
        let is_kept_back =
            state_of(latest) == TaskState::Queued && gate.holding(applicant).is_some();
        let waits = is_kept_back || latest.push_delay().is_some();
        if waits {
            gate.probe_for(applicant);
        }
        waits
    }

    /// It forks a new task if `parent` has a successor, and else takes the place of its wait.
    pub async fn resume(&self, parent: SessionId, resume: ResumeRequest) -> Result<Entry, Refusal> {
        let id = resume.session_id.unwrap_or_else(SessionId::new_v4);
        let turn = self.intake.turn().await;
        if let Some(repeated) = self.ledger.get(id).await? {
            return Ok(repeated);
        }

        let Entry { summary: parent, phase, next, .. } =
            self.ledger.named(&parent.to_string()).await?;
        if phase != Phase::Sealed {
            let id = parent.session_id;
            let problem = format!("session {id} has not ended; wait for it, or stop it");
            return Err(Refusal::Invalid(problem));
        }
        let request = RunRequest {
            inputs: self.requests.inputs_of(&parent).await?,
            session_id: Some(id),
            profile: parent.profile.to_string(),
            repo: Some(parent.repo_url.clone()),
            git_ref: parent.git_ref.clone(),
            work_unit: parent.work_unit.clone(),
            request: resume.request.or(parent.request.clone()),
            timeout: resume.timeout,
            attended: resume.attended,
            ..RunRequest::default()
        };
        let mut summary = self.intake.summarize(&request, Trigger::Resume)?;
        summary.parent = Some(parent.session_id);

        let held = next.iter().filter(|next| next.hold.is_some());
        let dropped: Vec<SessionId> = held.map(|next| next.id).collect();
        let is_fork = next.is_some() && dropped.is_empty();
        let lineage = self.ledger.lineage(summary.parent).await?;
        let has_run = lineage.iter().any(|(_, it)| it.as_ref().is_some_and(Summary::was_prepared));
        if !is_fork {
            let allowance = summary.task.allowance;
            let task = sequel::next(&parent, id, now()).task;
            // A new request takes the place of whatever the task has not heard yet.
            let wake = if summary.request == parent.request { task.wake.clone() } else { None };
            summary.task = Membership { allowance, wake, ..task };
        } else if !has_run {
            summary.task.after = parent.task.after;
            summary.task.handover = parent.task.handover;
        }

        let request = Request { entry: entry_for(summary, has_run), inputs: request.inputs };
        self.intake.enter_one(turn, request, dropped).await
    }

    /// Queues `next` as the successor of the latest session of `history`, which is sealed.
    pub async fn carry_on(
        &self,
        turn: Turn,
        history: &History,
        next: Summary,
    ) -> Result<Entry, Refusal> {
        self.intake.config.get().profile(next.profile.as_str()).map_err(Refusal::Unknown)?;
        let inputs = self.requests.inputs_of(&history.latest().summary).await?;
        let request = Request { entry: entry_for(next, history.has_run()), inputs };
        self.intake.enter_one(turn, request, Vec::new()).await
    }
}

/// A follower that was stopped before it ran still has to wait for its predecessors.
fn entry_for(summary: Summary, has_run: bool) -> Entry {
    if has_run { Entry::queued(summary) } else { after_predecessors(summary) }
}
