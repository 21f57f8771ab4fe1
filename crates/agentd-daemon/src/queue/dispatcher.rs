//! Keeps the queue, and starts one task for each session that may run.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};

use agentd_core::admission::{Claim, admit};
use agentd_core::lifecycle::Phase;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Trigger;
use agentd_core::units::Timestamp;
use tokio::sync::watch;

use crate::clock::now;
use crate::config::CurrentConfig;
use crate::live::{Live, LiveSessions};
use crate::logging::session_span;
use crate::session::{self, Ports};
use crate::store::ledger::Entry;
use crate::store::state_dir::StateDir;

pub struct Queue {
    config: CurrentConfig,
    state: StateDir,
    live: Arc<LiveSessions>,
    ports: Ports,
    lists: Mutex<Lists>,
    running_count: watch::Sender<usize>,
}

#[derive(Default)]
struct Lists {
    queued: Vec<(Claim, Entry)>,
    running: HashMap<SessionId, Claim>,
    is_draining: bool,
}

/// How a profile's schedule stands.
pub struct Fires {
    pub one_waits: bool,
    pub one_runs: bool,
}

impl Queue {
    pub fn new(
        config: CurrentConfig,
        state: StateDir,
        live: Arc<LiveSessions>,
        ports: Ports,
    ) -> Self {
        Self {
            config,
            state,
            live,
            ports,
            lists: Mutex::default(),
            running_count: Default::default(),
        }
    }

    pub fn length(&self) -> usize {
        self.lists.lock().unwrap().queued.len()
    }

    /// The queued runs, in order.
    pub fn waiting(&self) -> Vec<(SessionId, ProfileName)> {
        let lists = self.lists.lock().unwrap();
        lists.queued.iter().map(|(claim, _)| (claim.id, claim.profile.clone())).collect()
    }

    pub fn running_count(&self) -> watch::Receiver<usize> {
        self.running_count.subscribe()
    }

    pub fn fires(&self, profile: &ProfileName) -> Fires {
        let lists = self.lists.lock().unwrap();
        let is_fire = |claim: &Claim| claim.overlap.is_some() && claim.profile == *profile;
        Fires {
            one_waits: lists.queued.iter().any(|(claim, _)| is_fire(claim)),
            one_runs: lists.running.values().any(is_fire),
        }
    }

    /// `entry` is in the ledger already.
    pub fn add(self: &Arc<Self>, entry: Entry) {
        let id = entry.summary.session_id;
        let mut lists = self.lists.lock().unwrap();
        let live = self.enqueue(&mut lists, entry);
        self.dispatch(&mut lists);
        if !lists.running.contains_key(&id) {
            live.report(format!("waiting in the queue, at place {}", lists.queued.len()));
        }
    }

    /// Takes an earlier daemon's sessions, in the order of arrival.
    pub fn adopt(self: &Arc<Self>, unfinished: Vec<Entry>) {
        let mut lists = self.lists.lock().unwrap();
        for entry in unfinished {
            let id = entry.summary.session_id;
            let stop_request = fs::read_to_string(self.state.session(id).stop_request());
            let stopped_by = stop_request.ok().and_then(|uid| uid.parse().ok());
            if entry.phase == Phase::Queued && stopped_by.is_none() {
                self.enqueue(&mut lists, entry);
                continue;
            }

            let span = session_span(&entry.summary);
            tracing::info!(
                parent: &span, event = "runner.session_adopted",
                state = %entry.phase.state(), "session adopted"
            );
            if let Some(uid) = stopped_by {
                self.live.get_or_add(id).request_stop(uid);
            }
            self.start(&mut lists, self.claim(&entry), entry);
        }
        self.dispatch(&mut lists);
    }

    /// The limits may have changed.
    pub fn reconsider(self: &Arc<Self>) {
        let mut lists = self.lists.lock().unwrap();
        for (claim, entry) in &mut lists.queued {
            *claim = self.claim(entry);
        }
        self.dispatch(&mut lists);
    }

    /// Asks a session to stop. It does nothing to one that has ended.
    pub fn stop(self: &Arc<Self>, id: SessionId, uid: u32) {
        let mut lists = self.lists.lock().unwrap();
        let Some(live) = self.live.get(id) else { return };
        // For the next daemon, should this one be killed first. A full disk must not prevent a stop.
        let _ = fs::write(self.state.session(id).stop_request(), uid.to_string());
        live.request_stop(uid);

        if let Some(index) = lists.queued.iter().position(|(claim, _)| claim.id == id) {
            let (claim, entry) = lists.queued.remove(index);
            self.start(&mut lists, claim, entry);
        }
    }

    pub fn is_draining(&self) -> bool {
        self.lists.lock().unwrap().is_draining
    }

    /// Starts nothing more. Returns the number of running sessions.
    pub fn begin_drain(&self) -> usize {
        let mut lists = self.lists.lock().unwrap();
        lists.is_draining = true;
        lists.running.len()
    }

    /// Returns once every session has been sealed, or is stuck and can be left to the next daemon.
    pub async fn drained(&self) {
        while let Some(busy) = self.any_busy() {
            let mut status = busy.subscribe();
            let _ = status.wait_for(|status| status.is_sealed || status.trouble.is_some()).await;
        }
    }

    fn any_busy(&self) -> Option<Arc<Live>> {
        let lists = self.lists.lock().unwrap();
        let mut running = lists.running.keys().filter_map(|id| self.live.get(*id));
        running.find(|live| live.status().trouble.is_none())
    }

    fn claim(&self, entry: &Entry) -> Claim {
        let summary = &entry.summary;
        let config = self.config.get();
        let profile = config.profile(summary.profile.as_str()).ok();
        let overlap = profile.map(|profile| profile.overlap).unwrap_or_default();
        Claim {
            id: summary.session_id,
            profile: summary.profile.clone(),
            // A restart can take a profile away. Its runs then wait for it to come back.
            profile_limit: profile.map_or(Some(0), |profile| profile.max_sessions),
            overlap: (summary.trigger == Trigger::Schedule).then_some(overlap),
            not_before: entry.not_before,
        }
    }

    fn enqueue(self: &Arc<Self>, lists: &mut Lists, entry: Entry) -> Arc<Live> {
        if let Some(time) = entry.not_before {
            tokio::spawn(Arc::clone(self).dispatch_at(time));
        }
        let live = self.live.get_or_add(entry.summary.session_id);
        let profile = &entry.summary.profile;
        if self.config.get().profile(profile.as_str()).is_err() {
            let text = format!(
                "waiting, because the config has no profile {profile}; put it back and reload, or \
                 stop this run"
            );
            let span = session_span(&entry.summary);
            tracing::warn!(parent: &span, event = "runner.no_profile", "{text}");
            live.report(text);
        }
        lists.queued.push((self.claim(&entry), entry));
        live
    }

    async fn dispatch_at(self: Arc<Self>, time: Timestamp) {
        while now() < time {
            tokio::time::sleep(time.since(now())).await;
        }
        self.dispatch(&mut self.lists.lock().unwrap());
    }

    fn dispatch(self: &Arc<Self>, lists: &mut Lists) {
        if lists.is_draining {
            return;
        }
        let queued = lists.queued.iter().map(|(claim, _)| claim);
        let limit = self.config.get().daemon.max_sessions;
        let admitted = admit(queued, lists.running.values(), limit, now());

        let starting: Vec<_> =
            lists.queued.extract_if(.., |(claim, _)| admitted.contains(&claim.id)).collect();
        for (claim, entry) in starting {
            self.start(lists, claim, entry);
        }
    }

    fn start(self: &Arc<Self>, lists: &mut Lists, claim: Claim, entry: Entry) {
        let id = claim.id;
        let live = self.live.get_or_add(id);
        let session =
            session::supervise(self.ports.clone(), self.config.get(), entry, Arc::clone(&live));
        lists.running.insert(id, claim);
        self.running_count.send_replace(lists.running.len());

        let queue = Arc::clone(self);
        tokio::spawn(async move {
            let ended = session.await;
            let mut lists = queue.lists.lock().unwrap();
            lists.running.remove(&id);
            queue.running_count.send_replace(lists.running.len());
            if let Ok(retry) = ended {
                queue.live.remove(id);
                if let Some(retry) = retry {
                    queue.enqueue(&mut lists, retry);
                }
                live.set_sealed();
            }
            queue.dispatch(&mut lists);
        });
    }
}
