//! Everything outside a session's driver, and the faults that can befall it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use agentd_core::job_log::Logged;
use agentd_core::report::Step;
use agentd_core::secret::NamedSecret;
use agentd_core::summary::Summary;
use anyhow::{Result, bail};
use tokio::sync::Notify;
use tokio::task::yield_now;

use super::job::{Script, SimulatedJob};
use crate::live::Live;
use crate::store::ledger::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The step fails, and has no effect. On the link, that breaks it.
    Fail,
    /// The step has its effect, and its caller hears that it failed.
    LoseAnswer,
    RestartBefore,
    RestartAfter,
    Stop,
    LoseContainer,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::Fail,
        Self::LoseAnswer,
        Self::RestartBefore,
        Self::RestartAfter,
        Self::Stop,
        Self::LoseContainer,
    ];
}

/// The faults, each by the number of the step that it strikes.
pub type History = BTreeMap<usize, Fault>;

pub struct World {
    state: Mutex<State>,
    history: History,
    pub daemon_died: Notify,
}

pub struct State {
    /// The name of each step so far.
    pub steps: Vec<&'static str>,
    /// Of the daemon that runs, or `None` between two.
    pub live: Option<Arc<Live>>,
    pub was_stopped: bool,
    pub script: Script,

    // On the daemon's machine.
    pub ledger: Entry,
    pub conclusions: usize,
    pub clone: Option<String>,
    pub record: Record,
    /// The steps whose boundaries the workspace has reached.
    pub boundaries: Vec<Step>,
    pub boundary_duration: Duration,

    // On the engine's.
    pub container: Option<Container>,
    pub jobs_started: usize,
    /// After a boundary.
    pub steps_begun: Vec<Step>,
    /// By an init that replays a recording.
    pub heard_by_init: Vec<u8>,
    pub was_container_lost: bool,
    /// Whether it was lost with work that had not been retrieved.
    pub was_work_lost_with_it: bool,
}

#[derive(Default)]
pub struct Record {
    pub output: Vec<u8>,
    pub events: Vec<Logged>,
    pub work: Option<String>,
    pub masked: Vec<NamedSecret>,
    pub is_summed: bool,
    pub sealed: Option<Summary>,
}

#[derive(Default)]
pub struct Container {
    /// Its own copy of the clone.
    pub clone: Option<String>,
    pub credentials: Option<Vec<NamedSecret>>,
    pub job: Option<SimulatedJob>,
    /// Init serves only its newest link.
    pub links: usize,
    /// If set, init says this, whatever it hears.
    pub recording: Option<&'static [u8]>,
}

impl World {
    pub fn new(ledger: Entry, script: Script, history: History) -> Arc<Self> {
        let state = State {
            steps: Vec::new(),
            live: None,
            was_stopped: false,
            script,
            ledger,
            conclusions: 0,
            clone: None,
            record: Record::default(),
            container: None,
            boundaries: Vec::new(),
            boundary_duration: Duration::from_millis(1500),
            jobs_started: 0,
            steps_begun: Vec::new(),
            heard_by_init: Vec::new(),
            was_container_lost: false,
            was_work_lost_with_it: false,
        };
        Arc::new(Self { state: Mutex::new(state), history, daemon_died: Notify::new() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// One step of the daemon's, with the fault that the history has for it.
    pub fn step<T>(&self, name: &'static str, effect: impl FnOnce(&mut State) -> T) -> Result<T> {
        let mut state = self.state();
        let Some(live) = state.live.clone() else { bail!("the daemon is dead") };
        let fault = self.history.get(&state.steps.len()).copied();
        state.steps.push(name);

        match fault {
            Some(Fault::Stop) => {
                state.was_stopped = true;
                live.request_stop(0);
            }
            Some(Fault::LoseContainer) => state.lose_container(),
            Some(Fault::RestartBefore | Fault::RestartAfter) => {
                state.live = None;
                self.daemon_died.notify_waiters();
            }
            Some(Fault::Fail | Fault::LoseAnswer) | None => {}
        }
        match fault {
            Some(Fault::Fail | Fault::RestartBefore) => bail!("{name} failed"),
            Some(Fault::LoseAnswer | Fault::RestartAfter) => {
                effect(&mut state);
                bail!("{name} did not answer")
            }
            Some(Fault::Stop | Fault::LoseContainer) | None => Ok(effect(&mut state)),
        }
    }

    /// A step that takes time, so that its caller can be cancelled on either side of it.
    pub async fn slow_step<T>(
        &self,
        name: &'static str,
        effect: impl FnOnce(&mut State) -> T,
    ) -> Result<T> {
        yield_now().await;
        let result = self.step(name, effect);
        yield_now().await;
        result
    }
}

impl State {
    fn lose_container(&mut self) {
        if let Some(container) = self.container.take() {
            self.was_container_lost = true;
            self.was_work_lost_with_it |= container.clone != self.clone;
        }
    }
}

impl Record {
    pub fn writable(&mut self) -> &mut Self {
        assert!(!self.is_summed, "the record was written to after its sums");
        self
    }
}
