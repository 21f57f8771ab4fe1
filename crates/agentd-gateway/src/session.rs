//! One session's way through the gateway: its settings, its memory and its tasks.

use std::sync::{Arc, Mutex, OnceLock};

use agentd_core::metering::{Budget, Prices};
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::network::{Access, Host, Names, NetworkEvent, Relays, Traffic};
use agentd_core::summary::Activity;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Gateway;
use crate::keys::{Keys, Sources};
use crate::upstream::Pools;

/// Further connections wait in the listeners' backlogs.
const MOST_CONNECTIONS: usize = 512;
/// Further model calls wait. This bounds both their buffers and the overshoot of a budget.
const MOST_CALLS: usize = 16;

const LAST_CALLS_PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

/// One HTTP/2 connection can ask for many of these, and idle ones stay in the pools.
const MOST_UPSTREAMS: usize = 1024;
const MOST_LOOKUPS: usize = 8;
const MOST_LARGE_CALLS: usize = 2;

pub struct SessionSettings {
    pub session_id: SessionId,
    pub profile: ProfileName,
    pub access: Access,
    pub budget: Budget,
    pub prices: Prices,
    /// Set whenever a byte passes.
    pub last_sign_of_life: Arc<Mutex<std::time::Instant>>,
    /// Hears of each event that belongs in the record.
    pub journal: Box<dyn Fn(&NetworkEvent) + Send + Sync>,
}

pub struct SessionGateway {
    pub keys: Keys,
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) settings: SessionSettings,
    pub(crate) traffic: Mutex<Traffic>,
    pub(crate) names: Mutex<Names>,
    pub(crate) pools: OnceLock<Pools>,
    pub(crate) connections: Arc<Semaphore>,
    pub(crate) upstreams: Arc<Semaphore>,
    pub(crate) lookups: Arc<Semaphore>,
    pub(crate) large_calls: Arc<Semaphore>,
    pub(crate) calls: Arc<Semaphore>,
    pub(crate) tasks: Tasks,
    over_budget: watch::Sender<Option<String>>,
}

/// Everything that runs for a session, so that nothing writes to its record after the end.
#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    end: CancellationToken,
}

impl Tasks {
    pub fn spawn(&self, task: impl Future + Send + 'static) {
        let end = self.end.clone();
        self.tracker.spawn(async move { drop(end.run_until_cancelled(task).await) });
    }
}

impl<Task: Future + Send + 'static> hyper::rt::Executor<Task> for Tasks {
    fn execute(&self, task: Task) {
        self.spawn(task);
    }
}

impl SessionGateway {
    /// `history` is what earlier daemons have written of this session.
    pub fn new(
        gateway: Arc<Gateway>,
        settings: SessionSettings,
        sources: Box<dyn Sources>,
        history: impl Iterator<Item = NetworkEvent>,
    ) -> Arc<Self> {
        let session = Self {
            names: Mutex::new(Names::new(&settings.access)),
            keys: Keys::new(settings.access.brokered.keys(), sources),
            gateway,
            settings,
            traffic: Mutex::default(),
            pools: OnceLock::new(),
            connections: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            upstreams: Arc::new(Semaphore::new(MOST_UPSTREAMS)),
            lookups: Arc::new(Semaphore::new(MOST_LOOKUPS)),
            large_calls: Arc::new(Semaphore::new(MOST_LARGE_CALLS)),
            calls: Arc::new(Semaphore::new(MOST_CALLS)),
            tasks: Tasks::default(),
            over_budget: watch::Sender::default(),
        };
        for event in history {
            if let NetworkEvent::Lookup { name } = &event {
                session.names.lock().unwrap().assign(name);
            }
            session.count(event);
        }
        Arc::new(session)
    }

    /// Where init is to listen, besides the proxy's and the resolver's addresses.
    pub fn relays(&self) -> Relays {
        self.names.lock().unwrap().relays()
    }

    pub fn activity(&self) -> Activity {
        let traffic = self.traffic.lock().unwrap();
        Activity { usage: traffic.usage.clone(), hosts: traffic.hosts() }
    }

    /// Has a reason once the session must be stopped for its budget.
    pub fn over_budget(&self) -> watch::Receiver<Option<String>> {
        self.over_budget.subscribe()
    }

    /// Ends every connection, and returns once each is in the journal.
    pub async fn close(&self) {
        if self.settings.budget.daily_usd.is_some() {
            // What the calls in flight cost still counts towards the day.
            let _ = tokio::time::timeout(
                LAST_CALLS_PATIENCE,
                self.calls.acquire_many(MOST_CALLS as u32),
            )
            .await;
        }
        self.tasks.end.cancel();
        self.tasks.tracker.close();
        self.tasks.tracker.wait().await;
    }

    /// Every name that the session sends passes through here first. One that holds a credential is
    /// replaced, so that no resolver, record or notice ever sees it.
    pub(crate) fn masked(&self, host: Host) -> Host {
        if host.is_loopback() || self.settings.access.mentions(&host) {
            return host;
        }
        self.keys.masker().credential_in_host(host.as_str()).map_or(host, Host::masked)
    }

    pub(crate) fn note(&self, mut event: NetworkEvent) {
        event.mask(&self.keys.masker());
        self.count(event).inspect(|line| (self.settings.journal)(line));
    }

    fn count(&self, event: NetworkEvent) -> Option<NetworkEvent> {
        if let NetworkEvent::ModelCall { usd: Some(usd), day, .. } = &event {
            self.gateway.note_spending(&self.settings.profile, *day, *usd);
        }
        let mut traffic = self.traffic.lock().unwrap();
        let line = traffic.add(event);
        if traffic.over_budget.is_some() {
            self.over_budget.send_replace(traffic.over_budget.clone());
        }
        line
    }
}
