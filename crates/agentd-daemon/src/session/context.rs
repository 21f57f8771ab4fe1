//! What a session has in every phase.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::{Config, Profile};
use agentd_core::lifecycle::{Event, Phase, State};
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::secret::NamedSecret;
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use agentd_git::Shortage;
use anyhow::Result;
use serde_json::json;
use tokio::time::Instant;

use super::ports::{Network, Owner, Ports, Recorder, Workspace};
use crate::clock::now;
use crate::live::{Live, Trouble};
use crate::store::ledger::Entry;

/// A failure that passes within this time, such as a restart of Podman, does not bother clients.
const PATIENCE: Duration = Duration::from_secs(3);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Session {
    pub ports: Ports,
    /// As it was when the session left the queue, or was adopted.
    pub config: Arc<Config>,
    pub live: Arc<Live>,
    pub entry: Entry,
    pub record: Box<dyn Recorder>,
    pub workspace: Box<dyn Workspace>,
    /// An error may quote a name that the session chose, so these are masked in it.
    secrets: Vec<NamedSecret>,
    failing_since: Option<Instant>,
    /// `None` in a state that an earlier daemon began.
    state_began: Option<Timestamp>,
}

impl Session {
    pub fn new(ports: Ports, config: Arc<Config>, entry: Entry, live: Arc<Live>) -> Self {
        let owner = Owner { summary: &entry.summary, config: &config, live: &live };
        let (record, workspace) = ports.factory.files(owner);
        let state_began = (entry.phase == Phase::Queued).then_some(entry.summary.queued_timestamp);
        Self {
            ports,
            config,
            live,
            entry,
            record,
            workspace,
            secrets: Vec::new(),
            failing_since: None,
            state_began,
        }
    }

    pub fn id(&self) -> SessionId {
        self.summary().session_id
    }

    pub fn summary(&self) -> &Summary {
        &self.entry.summary
    }

    /// `None` if a restart has taken it away.
    pub fn profile(&self) -> Option<&Profile> {
        self.config.profile(self.summary().profile.as_str()).ok()
    }

    pub fn open_network(&self) -> Box<dyn Network> {
        let owner = Owner { summary: self.summary(), config: &self.config, live: &self.live };
        self.ports.factory.network(owner)
    }

    pub fn mask_in_errors(&mut self, secrets: Vec<NamedSecret>) {
        self.secrets = secrets;
    }

    /// Notes in the record who has asked for a stop.
    pub async fn accept_stop(&mut self) -> Event {
        let _ = self.record.open(&self.entry.summary).await;
        self.record.note("stop", json!({ "uid": self.live.stopped_by() }));
        Event::StopRequested
    }

    /// Moves to the phase that follows from `event`, and returns once that is stored.
    pub async fn advance(&mut self, event: Event) {
        let next = self.entry.phase.clone().after(event);
        if next.state() != self.entry.phase.state() {
            self.leave_state();
        }
        if next.state() == State::Sealing {
            self.ports.capacity.use_reserve();
            self.record.note("sealing", json!({}));
        }
        self.entry.phase = next;
        self.entry.summary.start_timestamp.get_or_insert_with(now);

        if self.entry.phase.state() == State::Stopping {
            // The stop cannot wait: this session may be what keeps the disk full.
            let _ = self.store().await;
        } else {
            self.store_persistently().await;
        }
    }

    pub async fn store_persistently(&mut self) {
        while let Err(error) = self.store().await {
            self.pause_after(&error).await;
        }
        self.recovered();
    }

    async fn store(&self) -> Result<()> {
        self.ports.bookkeeper.store(&self.entry).await
    }

    pub fn leave_state(&mut self) {
        if let Some(began) = self.state_began.replace(now()) {
            self.ports.bookkeeper.note_duration(self.entry.phase.state(), now().since(began));
        }
    }

    /// Reports a failure to write or to reach the engine, and waits before the next try.
    pub async fn pause_after(&mut self, error: &anyhow::Error) {
        tokio::time::sleep(self.note_failure(error)).await;
    }

    /// Returns how long to wait before the next try.
    pub fn note_failure(&mut self, error: &anyhow::Error) -> Duration {
        // While the session can still write, it would only take the reserve too.
        if self.has_ended() {
            self.ports.capacity.use_reserve();
        }
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        if failing_for >= PATIENCE {
            self.report_trouble(error);
        }
        (failing_for / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    pub fn recovered(&mut self) {
        if self.failing_since.take().is_some() {
            self.live.set_trouble(None);
        }
    }

    fn has_ended(&self) -> bool {
        self.entry.phase.state() == State::Sealing
    }

    fn report_trouble(&self, error: &anyhow::Error) {
        let cause = Masker::new(&self.secrets).text(&format!("{error:#}"));
        let will_pass = Shortage::of(error).is_some() || self.ports.capacity.check_disks().is_err();
        let clients_wait = will_pass || !self.has_ended();
        let trouble = if clients_wait { Trouble::Waiting } else { Trouble::Sealing }(cause.clone());
        if self.live.status().trouble.as_ref() == Some(&trouble) {
            return;
        }

        tracing::error!(
            event = "runner.lifecycle_failure",
            cause,
            "the session cannot go on yet; trying again"
        );
        if clients_wait {
            let goal = if self.entry.phase == Phase::Preparing { "start" } else { "go on" };
            self.live.report(format!("waiting to {goal}: {cause}"));
        }
        self.live.set_trouble(Some(trouble));
    }
}
