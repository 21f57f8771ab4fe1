//! Keeps the queue, and starts one task for each session that may run.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use agentd_core::admission::{Claim, admit};
use agentd_core::lifecycle::{Phase, State};
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Trigger;
use anyhow::Result;
use tokio::sync::watch;

use super::Daemon;
use super::session::{self, Live};
use crate::now;
use crate::store::ledger::Entry;

/// Every session that is not sealed.
#[derive(Default)]
pub struct Board {
    lists: Mutex<Lists>,
    /// Changes whenever a session starts, leaves or gets stuck.
    changed: watch::Sender<()>,
    /// Each client that follows a session holds a receiver.
    feeds: watch::Sender<()>,
}

#[derive(Default)]
struct Lists {
    queued: Vec<(Claim, Entry)>,
    running: HashMap<SessionId, Claim>,
    live: HashMap<SessionId, Arc<Live>>,
    draining: bool,
}

impl Board {
    pub fn live(&self, id: SessionId) -> Option<Arc<Live>> {
        self.lists.lock().unwrap().live.get(&id).cloned()
    }

    pub fn queued(&self) -> usize {
        self.lists.lock().unwrap().queued.len()
    }

    /// The queued runs, in order.
    pub fn queue(&self) -> Vec<(SessionId, ProfileName)> {
        let lists = self.lists.lock().unwrap();
        lists.queued.iter().map(|(claim, _)| (claim.id, claim.profile.clone())).collect()
    }

    pub fn is_idle(&self) -> bool {
        self.lists.lock().unwrap().running.is_empty()
    }

    /// Returns once a session runs.
    pub async fn busy(&self) {
        let mut changes = self.changed.subscribe();
        while self.is_idle() && changes.changed().await.is_ok() {}
    }

    /// Whether a fire of the profile's schedule waits, and whether one runs.
    pub fn fires(&self, profile: &ProfileName) -> (bool, bool) {
        let lists = self.lists.lock().unwrap();
        let is_fire = |claim: &Claim| claim.overlap.is_some() && claim.profile == *profile;
        (lists.queued.iter().any(|(claim, _)| is_fire(claim)), lists.running.values().any(is_fire))
    }

    pub fn is_draining(&self) -> bool {
        self.lists.lock().unwrap().draining
    }

    /// Starts nothing more. Returns the number of running sessions.
    pub fn begin_drain(&self) -> usize {
        let mut lists = self.lists.lock().unwrap();
        lists.draining = true;
        lists.running.len()
    }

    /// Returns once every session has been sealed, or is stuck and can be left to the next daemon.
    pub async fn drained(&self) {
        let mut changes = self.changed.subscribe();
        let is_busy = || {
            let lists = self.lists.lock().unwrap();
            lists.running.keys().any(|id| lists.live[id].status.borrow().trouble.is_none())
        };
        while is_busy() && changes.changed().await.is_ok() {}
    }

    pub fn note_change(&self) {
        self.changed.send_replace(());
    }

    pub fn open_feed(&self) -> watch::Receiver<()> {
        self.feeds.subscribe()
    }

    pub async fn feeds_closed(&self) {
        self.feeds.closed().await;
    }
}

impl Daemon {
    /// Takes up what the last daemon left unfinished, and discards its other folders.
    pub(super) async fn recover(self: &Arc<Self>) -> Result<()> {
        let mut unfinished = self.ledger.unfinished().await?;
        // A seal that is not in the chain's log yet must get there before any new one.
        for entry in &mut unfinished {
            if let Some(sealed) = self.chain.recover(&self.record_of(&entry.summary))? {
                entry.phase = sealed
                    .result
                    .as_ref()
                    .map_or(entry.phase.clone(), |result| Phase::Ended(result.ending.clone()));
                entry.summary = sealed;
            }
        }
        let folders: HashSet<_> =
            unfinished.iter().map(|entry| self.state.session(entry.summary.session_id).0).collect();
        self.state.discard_all_in(&self.state.sessions(), |folder| !folders.contains(folder))?;
        let mut lists = self.board.lists.lock().unwrap();
        for entry in unfinished {
            let (session_id, profile) = (entry.summary.session_id, &entry.summary.profile);
            let request = std::fs::read_to_string(self.state.session(session_id).stop_request());
            let stopped_by = request.ok().and_then(|uid| uid.parse().ok());
            if entry.phase == Phase::Queued && stopped_by.is_none() {
                self.add_to_queue(&mut lists, entry);
                continue;
            }
            tracing::info!(
                event = "runner.session_adopted", %session_id, %profile,
                state = %entry.phase.state(), "session adopted"
            );
            lists.live.entry(session_id).or_default().stopped_by.send_replace(stopped_by);
            self.start(&mut lists, self.claim(&entry), entry);
        }
        self.dispatch(&mut lists);
        Ok(())
    }

    /// `entry` is in the ledger already.
    pub(super) fn enqueue(self: &Arc<Self>, entry: Entry) {
        let id = entry.summary.session_id;
        let mut lists = self.board.lists.lock().unwrap();
        self.add_to_queue(&mut lists, entry);
        self.dispatch(&mut lists);
        if !lists.running.contains_key(&id) {
            lists.live[&id]
                .report(format!("waiting in the queue, at place {}", lists.queued.len()));
        }
    }

    /// Whether any session has a container that was started. A set-up has one early on.
    pub(super) fn has_containers(&self) -> bool {
        let is_connected = |live: &Arc<Live>| {
            live.status.borrow().talk.as_ref().is_some_and(|talk| talk.is_open())
        };
        self.ledger.states().iter().any(|state| ![State::Queued, State::Preparing].contains(state))
            || self.board.lists.lock().unwrap().live.values().any(is_connected)
    }

    /// The limits may have changed.
    pub(super) fn reconsider_queue(self: &Arc<Self>) {
        let mut lists = self.board.lists.lock().unwrap();
        lists.queued.iter_mut().for_each(|(claim, entry)| *claim = self.claim(entry));
        self.dispatch(&mut lists);
    }

    /// Asks a session to stop. It does nothing to one that has ended.
    pub(super) fn stop(self: &Arc<Self>, id: SessionId, uid: u32) {
        let mut lists = self.board.lists.lock().unwrap();
        let Some(live) = lists.live.get(&id) else { return };
        // For the next daemon, should this one be killed first. A full disk must not prevent a
        // stop.
        let _ = std::fs::write(self.state.session(id).stop_request(), uid.to_string());
        live.stopped_by.send_replace(Some(uid));
        if let Some(index) = lists.queued.iter().position(|(claim, _)| claim.id == id) {
            let (claim, entry) = lists.queued.remove(index);
            self.start(&mut lists, claim, entry);
        }
    }

    fn claim(&self, entry: &Entry) -> Claim {
        let summary = &entry.summary;
        let config = self.config();
        let profile = config.profile(summary.profile.as_str()).ok();
        Claim {
            id: summary.session_id,
            profile: summary.profile.clone(),
            // A restart can take a profile away. Its runs then wait for it to come back.
            profile_limit: profile.map_or(Some(0), |profile| profile.max_sessions),
            overlap: (summary.trigger == Trigger::Schedule)
                .then(|| profile.map(|profile| profile.overlap).unwrap_or_default()),
            not_before: entry.not_before,
        }
    }

    fn add_to_queue(self: &Arc<Self>, lists: &mut Lists, entry: Entry) {
        if let Some(time) = entry.not_before {
            let daemon = Arc::clone(self);
            tokio::spawn(async move {
                while now() < time {
                    tokio::time::sleep(time.since(now())).await;
                }
                daemon.dispatch(&mut daemon.board.lists.lock().unwrap());
            });
        }
        let (session_id, profile) = (entry.summary.session_id, &entry.summary.profile);
        let live = Arc::new(Live::default());
        if self.config().profile(profile.as_str()).is_err() {
            let text = format!(
                "waiting, because the config has no profile {profile}; put it back and reload, or \
                 stop this run"
            );
            tracing::warn!(event = "runner.no_profile", %session_id, %profile, "{text}");
            live.report(text);
        }
        lists.live.insert(session_id, live);
        lists.queued.push((self.claim(&entry), entry));
    }

    fn dispatch(self: &Arc<Self>, lists: &mut Lists) {
        if lists.draining {
            return;
        }
        let queued = lists.queued.iter().map(|(claim, _)| claim);
        let admitted =
            admit(queued, lists.running.values(), self.config().daemon.max_sessions, now());
        let starting: Vec<_> =
            lists.queued.extract_if(.., |(claim, _)| admitted.contains(&claim.id)).collect();
        starting.into_iter().for_each(|(claim, entry)| self.start(lists, claim, entry));
    }

    fn start(self: &Arc<Self>, lists: &mut Lists, claim: Claim, entry: Entry) {
        let (daemon, id, live) = (Arc::clone(self), claim.id, Arc::clone(&lists.live[&claim.id]));
        let session = session::Session::new(Arc::clone(self), entry, Arc::clone(&live));
        lists.running.insert(id, claim);
        self.board.note_change();
        tokio::spawn(async move {
            let ended = session::supervise(session).await;
            let mut lists = daemon.board.lists.lock().unwrap();
            lists.running.remove(&id);
            if let Ok(retry) = ended {
                lists.live.remove(&id);
                retry.into_iter().for_each(|entry| daemon.add_to_queue(&mut lists, entry));
                live.status.send_modify(|status| status.is_sealed = true);
            }
            daemon.dispatch(&mut lists);
            daemon.board.note_change();
        });
    }
}
