//! The task that owns one session, from the queue to its seal.
//!
//! `agentd_core::lifecycle` draws the phases. This loop stores the phase, does the work that it
//! calls for, and feeds the resulting event back in. Every ending goes through `teardown`.

mod idleness;
mod job;
mod link;
mod network;
mod prepare;
mod rescue;
mod secrets;
mod sources;
mod talk;
mod teardown;
mod watch;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentd_audit::{OutputLog, OutputView, Record};
use agentd_config::{Config, Profile};
use agentd_core::lifecycle::{Event, Phase, State};
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::output::Chunk;
use agentd_core::report::Report;
use agentd_core::secret::NamedSecret;
use agentd_core::units::Timestamp;
use agentd_gateway::SessionGateway;
use agentd_git::Shortage;
use anyhow::Result;
use futures_util::future::OptionFuture;
use link::Link;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Daemon;
use crate::now;
use crate::store::ledger::Entry;
use crate::store::state_dir::SessionDir;
pub use rescue::supervise;
pub use talk::Talk;

/// A failure that passes within this time, such as a restart of Podman, does not bother clients.
const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How long an agent has to print why its call was refused, before it is stopped.
const LAST_WORDS: Duration = Duration::from_secs(1);

const CONTAINER_PREFIX: &str = "agentd-";

/// What a session shares with the clients that follow it.
#[derive(Default)]
pub struct Live {
    pub status: tokio::sync::watch::Sender<Status>,
    /// The uid that asked for a stop.
    pub stopped_by: tokio::sync::watch::Sender<Option<u32>>,
    /// A folder on the disk that the session was found filling. Each finding sets it anew.
    pub fills_disk: tokio::sync::watch::Sender<Option<PathBuf>>,
}

#[derive(Clone, Default)]
pub struct Status {
    pub progress: Vec<String>,
    pub output: OutputView,
    pub passage: Option<Arc<SessionGateway>>,
    pub talk: Option<Arc<Talk>>,
    pub is_stalled: bool,
    pub trouble: Option<Trouble>,
    pub is_sealed: bool,
}

/// Why a session cannot go on at present.
#[derive(Clone, PartialEq)]
pub enum Trouble {
    /// The session will go on or be sealed in time, so its clients wait.
    Waiting(String),
    Sealing(String),
}

impl Live {
    pub fn report(&self, progress: String) {
        // A session can cause these, so their number needs a bound.
        self.status.send_modify(|status| {
            status.progress.extend((status.progress.len() < 200).then_some(progress))
        });
    }

    async fn stop_requested(&self) {
        let _ = self.stopped_by.subscribe().wait_for(Option::is_some).await;
    }
}

pub struct Session {
    daemon: Arc<Daemon>,
    config: Arc<Config>,
    live: Arc<Live>,
    entry: Entry,
    record: Record,
    folder: SessionDir,
    container: Container,
    link: Option<Link>,
    /// Init sends it once for each connection, so it is kept until it has been acted on.
    report: Option<Report>,
    passage: Option<Arc<SessionGateway>>,
    is_connected: bool,
    last_sign_of_life: Arc<std::sync::Mutex<std::time::Instant>>,
    /// Init has the job, and starts it once the ledger says that the session runs.
    is_set_up: bool,
    spare_order: Option<agentd_git::SpareOrder>,
    /// The values that the session was given, while they are known.
    credentials: Option<Vec<NamedSecret>>,
    output: Option<OutputLog>,
    /// Output that has arrived but is not stored yet. Init's window bounds it.
    unstored: VecDeque<Chunk>,
    failing_since: Option<Instant>,
    /// `None` in a state that an earlier daemon began.
    state_began: Option<Timestamp>,
    writing: Arc<tokio::sync::Mutex<()>>,
}

enum Container {
    Absent,
    /// A request that was sent cannot be taken back, so teardown waits for its answer.
    Launching(JoinHandle<()>),
    MayExist,
    /// Init has reported that it is the last process.
    Quiet,
    Leaving(JoinHandle<Result<()>>),
}

/// By its words, because the error may be git's or Podman's.
fn lacked_space(error: &str) -> bool {
    error.to_lowercase().contains("no space left on device")
}

pub fn container_name(id: SessionId) -> String {
    format!("{CONTAINER_PREFIX}{id}")
}

pub fn id_of_container(name: &str) -> Option<SessionId> {
    name.strip_prefix(CONTAINER_PREFIX)?.parse().ok()
}

impl Session {
    pub fn new(daemon: Arc<Daemon>, entry: Entry, live: Arc<Live>) -> Self {
        let mut session = Self {
            record: daemon.record_of(&entry.summary),
            folder: daemon.state.session(entry.summary.session_id),
            container: if entry.phase == Phase::Queued {
                Container::Absent
            } else {
                Container::MayExist
            },
            state_began: (entry.phase == Phase::Queued).then_some(entry.summary.queued_timestamp),
            config: daemon.config(),
            daemon,
            live,
            entry,
            link: None,
            report: None,
            passage: None,
            is_connected: false,
            last_sign_of_life: Arc::new(std::time::Instant::now().into()),
            is_set_up: false,
            spare_order: None,
            credentials: None,
            output: None,
            unstored: VecDeque::new(),
            failing_since: None,
            writing: Arc::default(),
        };
        if session.entry.summary.was_prepared() {
            // Now, so that a client never finds an adopted session without its earlier output.
            let _ = session.publish_output();
            session.open_passage();
        }
        session
    }

    /// Returns the retry to queue, if there is one.
    async fn run(mut self) -> Option<Entry> {
        loop {
            let stopped_by = *self.live.stopped_by.borrow();
            let event = match self.entry.phase.clone() {
                Phase::Queued | Phase::Preparing | Phase::Running if stopped_by.is_some() => {
                    let _ = self.open_record().await;
                    self.note("stop", json!({ "uid": stopped_by }));
                    Event::StopRequested
                }
                Phase::Queued => Event::Admitted,
                Phase::Preparing | Phase::Running => match self.work_until_interrupted().await {
                    Some(event) => event,
                    None => continue,
                },
                Phase::Halting(Ending { outcome: Outcome::BudgetExceeded, .. }) => {
                    match tokio::time::timeout(LAST_WORDS, self.watch(false)).await {
                        Ok(event) => event,
                        Err(_) => self.stop().await,
                    }
                }
                Phase::Stopping | Phase::Halting(_) => self.stop().await,
                Phase::Ended(ending) => match self.teardown(ending).await {
                    Ok(retry) => return retry,
                    Err(error) => {
                        self.pause_after(&error).await;
                        continue;
                    }
                },
                Phase::Sealed => return None,
            };
            self.advance(event).await;
        }
    }

    /// `None` if something has happened that changes what to do.
    async fn work_until_interrupted(&mut self) -> Option<Event> {
        let mut fills_disk = self.live.fills_disk.subscribe();
        if let Some(ending) = self.cause_to_halt() {
            return Some(Event::Halted(ending));
        }
        let (live, budget_spent, idle) =
            (Arc::clone(&self.live), self.budget_spent(), self.idle_for_too_long());
        let event = tokio::select! {
            event = self.work() => event,
            () = live.stop_requested() => return None,
            () = budget_spent => return None,
            _ = fills_disk.changed() => return None,
            ending = idle => Event::Halted(ending),
        };

        // A refused call or a failed write can end the command before its cause is noticed here.
        if let Event::Reported(report) = &event
            && Ending::from(report.clone()).outcome.is_failure()
        {
            self.daemon.look_at_disks().await;
        }
        Some(self.cause_to_halt().map_or(event, Event::Halted))
    }

    fn cause_to_halt(&self) -> Option<Ending> {
        if self.entry.phase != Phase::Running {
            return None;
        }
        if let Some(reason) = self.over_budget() {
            return Some(Ending::because(Outcome::BudgetExceeded, reason));
        }
        let folder = self.live.fills_disk.borrow().clone()?;
        let reason = format!(
            "it was filling the disk of {}; have it write less, or free some space",
            folder.display()
        );
        Some(Ending::because(Outcome::Interrupted, reason))
    }

    /// A session that goes on filling a disk loses the rest of its grace.
    async fn stop(&mut self) -> Event {
        let mut fills_disk = self.live.fills_disk.subscribe();
        tokio::select! {
            event = self.watch(true) => event,
            _ = fills_disk.changed() => Event::Overdue,
        }
    }

    /// A stop may drop this at any point.
    async fn work(&mut self) -> Event {
        if self.entry.phase == Phase::Preparing {
            self.prepare().await
        } else {
            self.watch(false).await
        }
    }

    /// Creates the record, unless that has been done.
    async fn open_record(&self) -> Result<()> {
        let (record, summary, inputs) =
            (self.record.clone(), self.entry.summary.clone(), self.folder.inputs());
        self.write(move || if record.is_open() { Ok(()) } else { record.open(&summary, &inputs) })
            .await
    }

    /// File work on the record goes on even if its future is dropped, so each waits for the last.
    async fn write<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = Arc::clone(&self.writing).lock_owned().await;
        agentd_host::blocking(move || (work(), turn).0).await
    }

    async fn advance(&mut self, event: Event) {
        let next = self.entry.phase.clone().after(event);
        if next.state() != self.entry.phase.state() {
            self.leave_state();
        }
        if let Phase::Ended(_) = next {
            self.daemon.reserves.make_room();
            self.note("sealing", json!({}));
        }
        self.entry.phase = next;
        self.entry.summary.start_timestamp.get_or_insert_with(now);
        while let Err(error) = self.store().await {
            // The stop cannot wait: this session may be what keeps the disk full.
            if self.entry.phase.state() == State::Stopping {
                return;
            }
            self.pause_after(&error).await;
        }
        self.recovered();
    }

    fn leave_state(&mut self) {
        if let Some(began) = self.state_began.replace(now()) {
            self.daemon.metrics.left(self.entry.phase.state(), now().since(began));
        }
    }

    async fn store(&self) -> Result<()> {
        self.daemon.ledger.put(vec![self.entry.clone()]).await
    }

    /// Reports a failure to write or to reach Podman, and waits before the next try.
    async fn pause_after(&mut self, error: &anyhow::Error) {
        tokio::time::sleep(self.note_failure(error)).await;
    }

    fn note_failure(&mut self, error: &anyhow::Error) -> Duration {
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let cause = self.masked(&format!("{error:#}"));
        let has_ended = matches!(self.entry.phase, Phase::Ended(_));
        // While the session can still write, it would only take the reserve too.
        if has_ended || self.report.is_some() {
            self.daemon.reserves.make_room();
        }
        let will_pass = Shortage::of(error).is_some() || self.daemon.reserves.check_room().is_err();
        let trouble = Some(if has_ended && !will_pass {
            Trouble::Sealing(cause.clone())
        } else {
            Trouble::Waiting(cause.clone())
        });
        if failing_for >= PATIENCE && self.live.status.borrow().trouble != trouble {
            let (session_id, profile) = (self.id(), &self.entry.summary.profile);
            tracing::error!(
                event = "runner.lifecycle_failure", %session_id, %profile, cause,
                "the session cannot go on yet; trying again"
            );
            if matches!(trouble, Some(Trouble::Waiting(_))) {
                let goal = if self.entry.phase == Phase::Preparing { "start" } else { "go on" };
                self.live.report(format!("waiting to {goal}: {cause}"));
            }
            self.live.status.send_modify(|status| status.trouble = trouble);
            self.daemon.board.note_change();
        }
        (failing_for / 2).clamp(Duration::from_millis(50), LONGEST_PAUSE)
    }

    fn recovered(&mut self) {
        if self.failing_since.take().is_some() {
            self.live.status.send_modify(|status| status.trouble = None);
        }
    }

    fn id(&self) -> SessionId {
        self.entry.summary.session_id
    }

    fn container_name(&self) -> String {
        container_name(self.id())
    }

    fn profile(&self) -> Result<&Profile> {
        self.config.profile(self.entry.summary.profile.as_str()).map_err(anyhow::Error::msg)
    }

    /// Adds a line to `events.jsonl`. A full disk shows in the writes that matter more.
    fn note(&self, event: &str, mut details: serde_json::Value) {
        details["event"] = json!(event);
        let _ = self.record.log(now(), details);
    }

    fn output(&mut self) -> Result<&mut OutputLog> {
        let log = match self.output.take() {
            Some(log) => log,
            None => OutputLog::open(&self.record, self.entry.summary.limits.output)?,
        };
        Ok(self.output.insert(log))
    }

    fn publish_output(&mut self) -> Result<()> {
        let summary = &self.entry.summary;
        let view = match &summary.result {
            Some(result) => {
                OutputView::finished(&self.record, summary.limits.output, result.output)?
            }
            None => self.output()?.view(),
        };
        self.live.status.send_modify(|status| status.output = view);
        Ok(())
    }

    /// [`Self::remove_container`] gives the result.
    fn begin_removal(&mut self) {
        let launch = match std::mem::replace(&mut self.container, Container::Absent) {
            Container::Launching(launch) => Some(launch),
            Container::MayExist | Container::Quiet => None,
            settled => return self.container = settled,
        };
        let (daemon, name, link) =
            (Arc::clone(&self.daemon), self.container_name(), self.link.take());
        self.container = Container::Leaving(tokio::spawn(async move {
            OptionFuture::from(launch).await;
            OptionFuture::from(link.map(Link::release)).await;
            daemon.podman.remove(&name).await
        }));
    }

    async fn remove_container(&mut self) -> Result<()> {
        self.begin_removal();
        if let Container::Leaving(removal) = &mut self.container {
            let removed = removal.await;
            self.container = Container::MayExist;
            removed??;
        }
        self.container = Container::Absent;
        Ok(())
    }
}
