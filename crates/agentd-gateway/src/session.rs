//! Puts the parts of one session's gateway together.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use agentd_core::metering::{Budget, Prices};
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::network::{Access, NetworkEvent, Relays};
use agentd_core::outage::ModelRefusal;
use agentd_core::summary::Activity;
use agentd_host::net::{Connection, Datagram};
use futures_util::stream::BoxStream;
use tokio::sync::watch;

use crate::budget::{Admission, Billing, SharedBudget, SuccessListener};
use crate::forward::{Broker, Forwarder};
use crate::gateway::Gateway;
use crate::inbound::{HostMasker, Listener, Resolver, Router};
use crate::journal::{EventWriter, Journal};
use crate::keys::{Keys, Sources};
use crate::outbound::{Dialer, HttpClient, TlsClient};
use crate::policy::{Approver, Policy};
use crate::task_group::TaskGroup;

const LAST_CALLS_TIMEOUT: Duration = Duration::from_secs(10);

pub struct SessionSettings {
    pub session_id: SessionId,
    pub profile: ProfileName,
    pub access: Access,
    pub budget: Budget,
    /// With one, the session counts as having a budget, so unmeterable calls are refused.
    pub shared_budget: Option<Box<dyn SharedBudget>>,
    pub prices: Prices,
    /// Set whenever a byte passes.
    pub last_sign_of_life: Arc<Mutex<Instant>>,
    /// Hears of each event that belongs in the record.
    pub journal: EventWriter,
    pub on_success: SuccessListener,
}

pub struct SessionGateway {
    pub keys: Arc<Keys>,
    journal: Arc<Journal>,
    resolver: Arc<Resolver>,
    listener: Arc<Listener>,
    admission: Arc<Admission>,
    tls: Arc<TlsClient>,
    tasks: TaskGroup,
    has_brokered_hosts: bool,
    has_daily_budget: bool,
}

impl SessionGateway {
    /// `history` is what earlier daemons have written of this session.
    pub fn new(
        gateway: Arc<Gateway>,
        settings: SessionSettings,
        sources: Box<dyn Sources>,
        history: impl Iterator<Item = NetworkEvent>,
    ) -> Arc<Self> {
        let SessionSettings { session_id, profile, budget, shared_budget, prices, .. } = settings;
        let access = Arc::new(settings.access);
        let tasks = TaskGroup::default();
        let keys = Arc::new(Keys::new(access.brokered.keys(), sources));
        let journal = Arc::new(Journal::new(
            profile.clone(),
            keys.clone(),
            gateway.spending.clone(),
            settings.journal,
        ));

        let approver = Approver {
            session_id,
            profile: profile.clone(),
            approvals: gateway.approvals.clone(),
            journal: journal.clone(),
            tasks: tasks.clone(),
        };
        let policy = Policy::new(access.clone(), profile, journal.clone(), approver);
        let dialer = Arc::new(Dialer::new(
            policy,
            gateway.proxies.clone(),
            journal.clone(),
            settings.last_sign_of_life,
        ));
        let client = HttpClient::new(dialer.clone(), gateway.tls.clone(), tasks.clone());

        let billing = Billing { budget, shared_budget, prices, journal: journal.clone() };
        let admission = Arc::new(Admission::new(access.clone(), billing, settings.on_success));
        let forwarder = Arc::new(Forwarder {
            access: access.clone(),
            admission: admission.clone(),
            broker: Broker { session_id, access: access.clone(), keys: keys.clone(), client },
            keys: keys.clone(),
            proxies: gateway.proxies.clone(),
            journal: journal.clone(),
            tasks: tasks.clone(),
        });

        let host_masker = HostMasker { access: access.clone(), keys: keys.clone() };
        let resolver = Arc::new(Resolver::new(&access, host_masker.clone(), journal.clone()));
        let router = Router {
            access: access.clone(),
            dialer,
            authority: gateway.authority.clone(),
            forwarder: forwarder.clone(),
            tasks: tasks.clone(),
        };
        let listener = Arc::new(Listener {
            resolver: resolver.clone(),
            host_masker,
            router,
            forwarder,
            tasks: tasks.clone(),
        });

        for event in history {
            resolver.replay(&event);
            journal.replay(event);
        }

        Arc::new(Self {
            keys,
            journal,
            resolver,
            listener,
            admission,
            tls: gateway.tls.clone(),
            tasks,
            has_brokered_hosts: !access.brokered.is_empty(),
            has_daily_budget: budget.daily_usd.is_some(),
        })
    }

    /// Where init is to listen, besides the proxy's and the resolver's addresses.
    pub fn relays(&self) -> Relays {
        self.resolver.relays()
    }

    /// Starts to serve what the container sends to the resolver, the proxy and the relays.
    pub fn serve(
        &self,
        lookups: BoxStream<'static, Datagram>,
        connections: BoxStream<'static, Connection>,
    ) {
        if self.has_brokered_hosts {
            self.tls.clone().load_in_background();
        }

        self.tasks.spawn(self.resolver.clone().serve(lookups));
        self.tasks.spawn(self.listener.clone().serve(connections));
    }

    pub fn activity(&self) -> Activity {
        self.journal.activity()
    }

    /// Has a reason once the session must be stopped for its budget.
    pub fn over_budget(&self) -> watch::Receiver<Option<String>> {
        self.journal.over_budget()
    }

    /// Has a value while the last model call is one that was refused for a cause that passes.
    pub fn refusal(&self) -> watch::Receiver<Option<ModelRefusal>> {
        self.journal.refusal()
    }

    /// Whether any model call has got through.
    pub fn has_got_through(&self) -> bool {
        self.journal.has_got_through()
    }

    /// Ends every connection, and returns once each is in the journal.
    pub async fn close(&self) {
        if self.has_daily_budget {
            // What the calls in flight cost still counts towards the day.
            let _ = tokio::time::timeout(LAST_CALLS_TIMEOUT, self.admission.until_idle()).await;
        }

        self.tasks.cancel_all().await;
    }
}
