//! Keeps the queue, and starts one task for each session that may run.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentd_core::admission::Claim;
use agentd_core::lifecycle::Phase;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::outcome::Ending;
use agentd_core::summary::Trigger;
use agentd_core::units::Timestamp;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::task::JoinError;

use super::lists::{Lists, Running};
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::live::{Live, LiveSessions, SlotState, TaskEvents};
use crate::logging::session_span;
use crate::outages::Outages;
use crate::session::{self, Ports};
use crate::store::ledger::{Entry, Ledger};
use crate::store::requests::Requests;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub struct Queue {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub requests: Arc<Requests>,
    pub live: Arc<LiveSessions>,
    pub events: Arc<TaskEvents>,
    pub outages: Arc<Outages>,
    pub ports: Ports,
    pub lists: Mutex<Lists>,
    pub running_count: watch::Sender<usize>,
}

/// How a profile's schedule stands.
pub struct Fires {
    pub one_waits: bool,
    pub one_runs: bool,
}

/// A session up to its seal. It returns its successor.
type Session = BoxFuture<'static, Result<Option<Entry>, JoinError>>;

impl Queue {
    pub fn length(&self) -> usize {
        self.lists.lock().unwrap().queued.len()
    }

    /// The queued runs, in order.
    pub fn waiting(&self) -> Vec<(SessionId, ProfileName)> {
        let lists = self.lists.lock().unwrap();
        lists.queued.iter().map(|claim| (claim.id, claim.profile.clone())).collect()
    }

    /// For the clients of a run that is in the queue.
    pub fn why_waiting(&self, id: SessionId) -> Option<String> {
        let lists = self.lists.lock().unwrap();
        let place = lists.queued.iter().position(|claim| claim.id == id)?;
        let lacks_profile = self.lacks_profile(&lists.queued[place]);
        Some(lacks_profile.unwrap_or(format!("waiting in the queue, at place {}", place + 1)))
    }

    pub fn is_running(&self, id: SessionId) -> bool {
        self.lists.lock().unwrap().running.contains_key(&id)
    }

    pub fn running_count(&self) -> watch::Receiver<usize> {
        self.running_count.subscribe()
    }

    /// A task that waits for a person does not count.
    pub fn fires(&self, profile: &ProfileName) -> Fires {
        let lists = self.lists.lock().unwrap();
        let is_fire = |claim: &Claim| claim.overlap.is_some() && claim.profile == *profile;
        Fires {
            one_waits: lists.queued.iter().any(is_fire),
            one_runs: lists.running.values().any(|it| is_fire(&it.claim) && !it.asks_a_question()),
        }
    }

    /// They are in the ledger already. Those that are held stay out of the queue.
    pub fn add(self: &Arc<Self>, entries: &[Entry]) {
        let mut lists = self.lists.lock().unwrap();
        for entry in entries {
            self.take(&mut lists, entry);
        }
        self.dispatch(&mut lists);
    }

    /// Takes an earlier daemon's sessions, in the order of arrival.
    pub fn adopt(self: &Arc<Self>, started: Vec<Entry>, queued: Vec<Claim>) {
        let mut lists = self.lists.lock().unwrap();
        for entry in started {
            let span = session_span(&entry.summary);
            tracing::info!(
                parent: &span, event = "runner.session_adopted",
                state = %entry.phase.state(), "session adopted"
            );
            let claim = self.claim(&entry);
            let live = self.live.get_or_add(claim.id);
            if let Some(uid) = self.requests.stopped_by(claim.id) {
                live.request_stop(uid);
            }
            let session = session::supervise(self.ports.clone(), self.config.get(), entry, live);
            self.run(&mut lists, claim, session.boxed());
        }
        for claim in queued {
            self.enqueue(&mut lists, claim);
        }
        self.dispatch(&mut lists);
    }

    /// The limits may have changed.
    pub fn reconsider(self: &Arc<Self>) {
        let mut lists = self.lists.lock().unwrap();
        for claim in &mut lists.queued {
            self.apply_profile(claim);
        }
        self.dispatch(&mut lists);
    }

    /// Asks a session to stop. It does nothing to one that has ended.
    pub fn stop(self: &Arc<Self>, id: SessionId, uid: u32) {
        let mut lists = self.lists.lock().unwrap();
        self.requests.note_stop(id, uid);

        if let Some(running) = lists.running.get(&id) {
            running.live.request_stop(uid);
        } else if let Some(claim) = lists.remove_queued(id) {
            self.live.get_or_add(id).request_stop(uid);
            self.start(&mut lists, claim, None);
        }
    }

    /// Starts the runs that an outage no longer keeps back.
    pub async fn follow_outages(self: Arc<Self>) {
        let mut news = self.outages.news();
        loop {
            self.dispatch(&mut self.lists.lock().unwrap());
            news.changed().await.expect("`outages` has the sender");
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

    /// Returns once every session has been sealed, or can be left to the next daemon because it is
    /// stuck or only waits.
    pub async fn drained(&self) {
        while let Some(busy) = self.any_busy() {
            let (mut status, mut slot) = (busy.subscribe(), busy.slot.state());
            tokio::select! {
                _ = status.wait_for(|status| status.is_sealed || status.trouble.is_some()) => {}
                _ = slot.wait_for(|slot| *slot != SlotState::Held) => {}
            }
        }
    }

    fn any_busy(&self) -> Option<Arc<Live>> {
        let lists = self.lists.lock().unwrap();
        let is_busy = |running: &&Running| {
            running.slot() == SlotState::Held && running.live.status().trouble.is_none()
        };
        lists.running.values().find(is_busy).map(|running| Arc::clone(&running.live))
    }

    pub fn claim(&self, entry: &Entry) -> Claim {
        let summary = &entry.summary;
        let mut claim = Claim {
            id: summary.session_id,
            task: summary.task_id(),
            profile: summary.profile.clone(),
            profile_limit: None,
            overlap: (summary.origin() == Trigger::Schedule).then(Default::default),
            not_before: entry.not_before,
            is_urgent: summary.previous().is_some() || summary.task.spawned_by().is_some(),
            repo: summary.repo_url.clone(),
            is_attended: summary.task.is_attended(),
            follows_outage: summary.task.follows_outage(),
        };
        self.apply_profile(&mut claim);
        claim
    }

    fn apply_profile(&self, claim: &mut Claim) {
        let config = self.config.get();
        let profile = config.profile(claim.profile.as_str()).ok();
        // A restart can take a profile away. Its runs then wait for it to come back.
        claim.profile_limit = profile.map_or(Some(0), |profile| profile.max_sessions);
        if let Some((overlap, profile)) = claim.overlap.as_mut().zip(profile) {
            *overlap = profile.overlap;
        }
    }

    fn lacks_profile(&self, Claim { profile, .. }: &Claim) -> Option<String> {
        self.config.get().profile(profile.as_str()).is_err().then(|| {
            format!(
                "waiting, because the config has no profile {profile}; put it back and reload, or \
                 stop this run"
            )
        })
    }

    fn take(self: &Arc<Self>, lists: &mut Lists, entry: &Entry) {
        match entry.hold {
            // What it waits for may have come already.
            Some(_) => self.events.note(entry.summary.task_id()),
            None if entry.phase == Phase::Queued => self.enqueue(lists, self.claim(entry)),
            // It has only to be sealed, which takes no slot.
            None => self.start(lists, self.claim(entry), None),
        }
    }

    fn enqueue(self: &Arc<Self>, lists: &mut Lists, claim: Claim) {
        let stopped_by = self.live.get(claim.id).and_then(|live| live.stopped_by());
        if let Some(uid) = stopped_by.or_else(|| self.requests.stopped_by(claim.id)) {
            self.live.get_or_add(claim.id).request_stop(uid);
            return self.start(lists, claim, None);
        }

        if let Some(time) = claim.not_before {
            tokio::spawn(Arc::clone(self).dispatch_at(time));
        }
        if let Some(text) = self.lacks_profile(&claim) {
            let (session_id, profile) = (claim.id, &claim.profile);
            tracing::warn!(event = "runner.no_profile", %session_id, %profile, "{text}");
        }
        let place = match claim.is_urgent {
            true => lists.queued.partition_point(|other| other.is_urgent),
            false => lists.queued.len(),
        };
        lists.queued.insert(place, claim);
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
        let limit = self.config.get().daemon.max_sessions;

        let failures = lists.failures(limit, &mut self.outages.gate());
        for (id, ending) in failures {
            if let Some(claim) = lists.remove_queued(id) {
                self.start(lists, claim, Some(ending));
            }
        }

        let admitted = lists.admitted(limit, &mut self.outages.gate());
        for id in admitted {
            if let Some(resting) = lists.running.get(&id) {
                resting.live.slot.hold();
            } else if let Some(claim) = lists.remove_queued(id) {
                self.start(lists, claim, None);
            }
        }
    }

    /// With an `ending`, the session is only sealed.
    fn start(self: &Arc<Self>, lists: &mut Lists, claim: Claim, ending: Option<Ending>) {
        let (id, queue, config) = (claim.id, Arc::clone(self), self.config.get());
        let session = async move {
            let mut entry = queue.load(id).await;
            if let Some(ending) = ending {
                entry.phase = Phase::Ended(ending);
            }
            session::supervise(queue.ports.clone(), config, entry, queue.live.get_or_add(id)).await
        };
        self.run(lists, claim, session.boxed());
    }

    async fn load(&self, id: SessionId) -> Entry {
        loop {
            match self.ledger.start(id).await {
                Ok(entry) => return entry,
                Err(error) => tracing::error!(
                    event = "runner.lifecycle_failure", session_id = %id, cause = format!("{error:#}"),
                    "the session cannot start yet; trying again"
                ),
            }
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    fn run(self: &Arc<Self>, lists: &mut Lists, claim: Claim, session: Session) {
        let (id, task) = (claim.id, claim.task);
        let live = self.live.get_or_add(id);
        lists.running.insert(id, Running { claim, live: Arc::clone(&live) });
        self.running_count.send_replace(lists.running.len());

        let queue = Arc::clone(self);
        tokio::spawn(async move {
            let ended = tokio::select! {
                ended = session => ended,
                never = queue.follow_slot(&live) => match never {},
            };

            let mut lists = queue.lists.lock().unwrap();
            lists.running.remove(&id);
            queue.outages.release_probe(id);
            queue.running_count.send_replace(lists.running.len());
            if let Ok(successor) = ended {
                queue.live.remove(id);
                if let Some(successor) = successor {
                    queue.take(&mut lists, &successor);
                }
                live.set_sealed();
                queue.events.note(task);
            }
            queue.dispatch(&mut lists);
        });
    }

    async fn follow_slot(self: &Arc<Self>, live: &Live) -> std::convert::Infallible {
        let mut slot = live.slot.state();
        loop {
            slot.changed().await.expect("`live` has the sender");
            self.dispatch(&mut self.lists.lock().unwrap());
        }
    }
}
