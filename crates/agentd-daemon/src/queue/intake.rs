//! The one way into the queue, whoever asks for a session.

use std::sync::Arc;

use agentd_core::admission::{OPEN_LIMIT, QUEUE_LIMIT};
use agentd_core::names::SessionId;
use agentd_core::sequel::Hold;
use agentd_core::summary::{Summary, Trigger};
use agentd_core::task::Wait;
use agentd_protocol::api::RunRequest;
use anyhow::{Context, Result, ensure};
use tokio::sync::OwnedMutexGuard;

use super::dispatcher::Queue;
use super::run_request;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::disk::Reserves;
use crate::logging::session_span;
use crate::metrics::{Metrics, Refused};
use crate::refusal::Refusal;
use crate::store::ledger::{Change, Entry, Ledger};
use crate::store::records::Records;
use crate::store::requests::{Request, Requests};

/// A run may follow this many tasks.
pub const MAX_PREDECESSORS: usize = 1000;

pub struct Intake {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub requests: Arc<Requests>,
    pub reserves: Arc<Reserves>,
    pub queue: Arc<Queue>,
    pub metrics: Arc<Metrics>,
}

/// While this is held, nobody else adds, releases or stops a session.
pub struct Turn {
    _guard: OwnedMutexGuard<()>,
}

impl Intake {
    pub async fn turn(&self) -> Turn {
        Turn { _guard: Arc::clone(&self.requests.turn).lock_owned().await }
    }

    /// Returns once the run is on disk.
    pub async fn submit(
        self: &Arc<Self>,
        request: RunRequest,
        trigger: Trigger,
    ) -> Result<Entry, Refusal> {
        let mut summary = self.summarize(&request, trigger)?;
        let turn = self.turn().await;
        if let Some(repeated) = self.ledger.get(summary.session_id).await? {
            return Ok(repeated);
        }

        if request.after.len() > MAX_PREDECESSORS {
            let problem = format!("a task may follow at most {MAX_PREDECESSORS} others");
            return Err(Refusal::Invalid(problem));
        }
        for name in &request.after {
            let task = self.ledger.named_task(name).await?.summary.task_id();
            if !summary.task.after.contains(&task) {
                summary.task.after.push(task);
            }
        }
        let request = Request { entry: after_predecessors(summary), inputs: request.inputs };
        self.enter_one(turn, request, Vec::new()).await
    }

    /// The session that the request would become.
    pub fn summarize(&self, request: &RunRequest, trigger: Trigger) -> Result<Summary, Refusal> {
        let config = self.config.get();
        let profile = config.profile(&request.profile).map_err(Refusal::Unknown)?;
        let id = request.session_id.unwrap_or_else(SessionId::new_v4);
        run_request::summarize(request, profile, trigger, id, now()).map_err(Refusal::Invalid)
    }

    /// The new session takes the place of the held ones that are `dropped`.
    pub async fn enter_one(
        self: &Arc<Self>,
        turn: Turn,
        request: Request,
        dropped: Vec<SessionId>,
    ) -> Result<Entry, Refusal> {
        let change = Change { dropped, ..Change::default() };
        Ok(self.enter(turn, vec![request], change).await?.remove(0))
    }

    /// Adds new sessions, all or none, together with `change`.
    pub async fn enter(
        self: &Arc<Self>,
        turn: Turn,
        requests: Vec<Request>,
        change: Change,
    ) -> Result<Vec<Entry>, Refusal> {
        let intake = Arc::clone(self);
        let entered = to_the_end(turn, async move {
            intake.check_acceptable(&requests).await?;
            let ids: Vec<_> = requests.iter().map(|it| it.entry.summary.session_id).collect();
            let stored = intake.store(requests, change, log_queued).await;
            if stored.is_err() {
                intake.unstage(&ids);
            }
            stored
        });
        Ok(entered.await.inspect_err(|_| self.metrics.refused(Refused::Run))?)
    }

    /// Lets held sessions into the queue, together with `change`.
    pub async fn release(
        self: &Arc<Self>,
        turn: Turn,
        entries: Vec<Entry>,
        change: Change,
    ) -> Result<Vec<Entry>> {
        let unheld = |mut entry: Entry| {
            if entry.is_hidden() {
                entry.summary.queued_timestamp = now().max(entry.summary.queued_timestamp);
            }
            Request::from(Entry { hold: None, ..entry })
        };
        let requests = entries.into_iter().map(unheld).collect();
        let intake = Arc::clone(self);
        to_the_end(turn, async move { intake.store(requests, change, log_released).await }).await
    }

    async fn store(
        &self,
        requests: Vec<Request>,
        change: Change,
        log: fn(&[Entry]),
    ) -> Result<Vec<Entry>> {
        let entries = self.requests.stage(requests).await?;
        let dropped = change.dropped.clone();
        self.ledger.commit(Change { entries: entries.clone(), ..change }).await?;
        self.unstage(&dropped);

        log(&entries);
        self.queue.add(&entries);
        if let Some(first) = entries.first() {
            // A child's concern may be over.
            self.queue.events.note(first.summary.task_id());
        }
        Ok(entries)
    }

    /// A folder that stays is removed by the next daemon.
    fn unstage(&self, ids: &[SessionId]) {
        for id in ids {
            let _ = self.requests.unstage(*id);
            // Its clients find out that it is gone.
            if let Some(live) = self.queue.live.get(*id) {
                self.queue.live.remove(*id);
                live.set_sealed();
            }
        }
    }

    async fn check_acceptable(&self, requests: &[Request]) -> Result<()> {
        // A parent that the daemon lets finish must not fail for that. The next daemon starts its child.
        let are_children = requests.iter().all(|it| it.entry.summary.task.spawned_by().is_some());
        ensure!(
            are_children || !self.queue.is_draining(),
            "the daemon is shutting down, and takes no new runs"
        );
        let unheld = requests.iter().filter(|request| request.entry.hold.is_none()).count();
        ensure!(
            unheld == 0 || self.queue.length() + unheld <= QUEUE_LIMIT,
            "the queue is full, with {QUEUE_LIMIT} runs; wait, or raise max_sessions"
        );
        if unheld < requests.len() {
            ensure!(
                self.ledger.count_unfinished().await? + requests.len() <= OPEN_LIMIT,
                "at most {OPEN_LIMIT} tasks may be open; wait for some, or stop them"
            );
        }
        for Request { entry, .. } in requests {
            ensure!(
                !self.records.of(&entry.summary).path().exists(),
                "there is already a record with this session_id"
            );
        }
        self.reserves.check_room()
    }
}

/// A line for each of a backlog's tasks would be a tenth of the time that adding them takes.
fn log_queued(entries: &[Entry]) {
    if entries.len() > 1 {
        tracing::info!(event = "task.backlog_added", tasks = entries.len(), "backlog accepted");
    } else {
        log_each(entries, "runner.session_queued");
    }
}

fn log_released(entries: &[Entry]) {
    log_each(entries, "task.released");
}

fn log_each(entries: &[Entry], event: &str) {
    for Entry { summary, .. } in entries {
        let span = session_span(summary);
        tracing::info!(parent: &span, event, trigger = %summary.trigger, "run accepted");
    }
}

/// For a session that will be the first of its task to run.
pub fn after_predecessors(summary: Summary) -> Entry {
    let tasks = summary.task.after.clone();
    let hold = Hold { wait: Wait::Predecessors { tasks }, question_id: None };
    let has_any = !summary.task.after.is_empty();
    Entry { hold: has_any.then_some(hold), ..Entry::queued(summary) }
}

/// In a task of its own, because a client that vanishes must not stop `work` half way.
async fn to_the_end<T: Send + 'static>(
    turn: Turn,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let working = tokio::spawn(async move {
        let _turn = turn;
        work.await
    });
    working.await.context("the intake failed")?
}
