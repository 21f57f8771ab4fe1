//! Connects a session to the gateway and to its operator.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use agentd_audit::Record;
use agentd_core::network::{NetworkEvent, Relays, Target};
use agentd_core::notice::Occasion;
use agentd_core::outage::Stop;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::report::Finished;
use agentd_core::secret::NamedSecret;
use agentd_core::summary::{Activity, Summary};
use agentd_core::text::shorten;
use agentd_core::units::Timestamp;
use agentd_engine::Incoming;
use agentd_gateway::{Gateway, SessionGateway, SessionSettings};
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tracing::Span;

use super::idleness::Idleness;
use super::parking::Parking;
use super::shared_budget::TreeBudget;
use super::sources::KeySources;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::credentials;
use crate::live::{Callers, Family, Live, Presenter, Talk};
use crate::metrics::Metrics;
use crate::notify::Notifier;
use crate::outages::Outages;
use crate::session::ports::{Network, Owner};
use crate::store::ledger::Ledger;
use crate::store::mailboxes::Mailboxes;

/// A client that keeps trying, or tries many hosts, must not flood the operator.
const MOST_ANNOUNCED: usize = 20;

pub struct NetworkParts<'a> {
    pub record: Record,
    pub config: &'a CurrentConfig,
    pub gateway: &'a Arc<Gateway>,
    pub notifier: &'a Arc<Notifier>,
    pub metrics: &'a Arc<Metrics>,
    pub outages: &'a Arc<Outages>,
    pub ledger: &'a Ledger,
    pub presenter: &'a Arc<Presenter>,
    pub mailboxes: &'a Arc<Mailboxes>,
    pub family: &'a Arc<dyn Family>,
}

pub struct LocalNetwork {
    gateway: Arc<SessionGateway>,
    summary: Summary,
    mailboxes: Arc<Mailboxes>,
    family: Arc<dyn Family>,
    record: Record,
    live: Arc<Live>,
    herald: Herald,
    idleness: Idleness,
    parking: Arc<Parking>,
    repo_token: Option<NamedSecret>,
    /// From `serve` on.
    talk: Option<Arc<Talk>>,
}

/// Tells the log, the session's clients and the operator's receivers.
#[derive(Clone)]
struct Herald {
    session_id: agentd_core::names::SessionId,
    span: Span,
    /// Weak, because the session's status holds what holds this.
    live: std::sync::Weak<Live>,
    notifier: Arc<Notifier>,
    announced: Arc<Mutex<HashSet<Target>>>,
}

impl Herald {
    fn wants_attention(&self, occasion: Occasion, text: String) -> JoinHandle<bool> {
        tracing::info!(
            parent: &self.span, event = format!("session.{occasion}"), text = ?text,
            "a session wants attention"
        );
        self.tell_clients(shorten(&text, 2000).into());
        self.notifier.announce(self.session_id, occasion, text)
    }

    fn wants_approval(&self, number: u64, target: &Target) {
        tracing::info!(
            parent: &self.span, event = "gateway.approval_requested", number, %target,
            "a connection waits for approval"
        );
        let text = format!(
            "the session asks to reach {target}: agentd approve {number}, or agentd deny {number}"
        );
        self.tell_clients(text.clone());

        let mut announced = self.announced.lock().unwrap();
        if announced.len() < MOST_ANNOUNCED && announced.insert(target.clone()) {
            self.notifier.announce(self.session_id, Occasion::Approval, text);
        }
    }

    fn tell_clients(&self, text: String) {
        if let Some(live) = self.live.upgrade() {
            live.report(text);
        }
    }
}

impl LocalNetwork {
    pub fn open(parts: NetworkParts<'_>, owner: Owner<'_>) -> Self {
        let Owner { summary, config, live } = owner;
        let profile = config.profile(summary.profile.as_str()).ok();
        let herald = Herald {
            session_id: summary.session_id,
            span: Span::current(),
            live: Arc::downgrade(live),
            notifier: Arc::clone(parts.notifier),
            announced: Arc::default(),
        };
        let journal = {
            let (record, herald) = (parts.record.clone(), herald.clone());
            let (metrics, profile) = (Arc::clone(parts.metrics), summary.profile.clone());
            move |event: &NetworkEvent| {
                let _ = record.log(now(), event);
                metrics.saw(&profile, event);
                if let NetworkEvent::ApprovalRequested { number, target } = event {
                    herald.wants_approval(*number, target);
                }
            }
        };
        let outages = Arc::clone(parts.outages);
        let parking = Parking::new(outages, parts.record.clone(), parts.config.clone(), owner);
        let settings = SessionSettings {
            session_id: summary.session_id,
            profile: summary.profile.clone(),
            access: summary.network.clone(),
            budget: summary.budget,
            shared_budget: TreeBudget::of(summary, profile, parts.ledger, parts.presenter),
            prices: config.prices.clone(),
            last_sign_of_life: Arc::clone(&live.last_traffic),
            journal: Box::new(journal),
            on_success: parking.success_listener(),
        };
        let sources = Box::new(KeySources::new(owner, parts.config));
        let gateway = SessionGateway::new(
            Arc::clone(parts.gateway),
            settings,
            sources,
            parts.record.logged(),
        );
        live.set_gateway(Arc::clone(&gateway));

        Self {
            gateway,
            summary: summary.clone(),
            mailboxes: Arc::clone(parts.mailboxes),
            family: Arc::clone(parts.family),
            record: parts.record,
            live: Arc::clone(live),
            herald,
            idleness: Idleness::new(owner, profile, Arc::clone(parts.gateway)),
            parking,
            repo_token: profile.and_then(|it| credentials::repo_token(it, &summary.repo_url)),
            talk: None,
        }
    }
}

fn budget_ending(reason: String) -> Ending {
    Ending::because(Outcome::BudgetExceeded, reason)
}

#[async_trait]
impl Network for LocalNetwork {
    fn set_brokered(&self, values: Vec<NamedSecret>) {
        self.gateway.keys.insert(values);
    }

    async fn read_brokered(&self) {
        self.gateway.keys.read_missing().await;
    }

    fn brokered(&self) -> Vec<NamedSecret> {
        self.gateway.keys.brokered()
    }

    fn relays(&self) -> Option<Relays> {
        self.summary.network.mode.uses_gateway().then(|| self.gateway.relays())
    }

    fn serve(&mut self, incoming: Incoming, held: &[NamedSecret]) {
        self.gateway.keys.also_mask(held.iter().chain(&self.repo_token).cloned().collect());
        if self.summary.network.mode.uses_gateway() {
            self.gateway.serve(incoming.lookups, incoming.connections);
        }

        let herald = self.herald.clone();
        let talk = Talk::open(
            self.summary.task_id(),
            self.record.clone(),
            Arc::clone(&self.gateway),
            Arc::clone(&self.live.last_sign_of_life),
            Box::new(move |occasion, text| herald.wants_attention(occasion, text)),
        );
        self.live.set_talk(Arc::clone(&talk));
        // After that, so that whoever adds a message either finds the talk or is found here.
        talk.collect_mail(&self.mailboxes);

        let callers = Callers {
            session: self.summary.clone(),
            talk: Arc::clone(&talk),
            slot: Arc::clone(&self.live.slot),
            output_masks: Arc::clone(&self.live.output_masks),
            family: Arc::clone(&self.family),
            masks_inherited: Default::default(),
            spawning: Default::default(),
        };
        tokio::spawn(Arc::new(callers).accept(incoming.talk));
        self.talk = Some(talk);
    }

    fn is_serving(&self) -> bool {
        self.talk.is_some()
    }

    fn over_budget(&self) -> Option<Ending> {
        self.gateway.over_budget().borrow().clone().map(budget_ending)
    }

    fn remote_answered(&self, asked: Timestamp) {
        self.parking.remote_answered(asked);
    }

    fn after_absent_remote(&self, cause: String) -> Option<Ending> {
        self.parking.after_absent_remote(cause)
    }

    fn after_last_call(&self, job: &Finished) -> Option<Ending> {
        self.parking.after_refusal(&self.gateway, &Stop::from(job))
    }

    fn halted(&self) -> BoxFuture<'static, Ending> {
        let mut verdict = self.gateway.over_budget();
        let over_budget = async move { verdict.wait_for(Option::is_some).await.ok()?.clone() };
        let refused = Arc::clone(&self.parking).halted(Arc::clone(&self.gateway));
        let idle = self.idleness.clone().too_long();
        let first = async {
            tokio::select! {
                Some(reason) = over_budget => budget_ending(reason),
                Some(ending) = refused => ending,
                ending = idle => ending,
            }
        };
        first.boxed()
    }

    async fn close(&mut self) -> Activity {
        self.live.disconnect().await;
        self.gateway.activity()
    }
}
