//! Writes a session's network events, and keeps what they add up to.

use std::sync::{Arc, Mutex};

use agentd_core::metering::Usage;
use agentd_core::names::ProfileName;
use agentd_core::network::{NetworkEvent, Target, Traffic};
use agentd_core::outage::ModelRefusal;
use agentd_core::summary::Activity;
use agentd_core::text::{printable, shorten};
use agentd_core::units::Timestamp;
use chrono::Utc;
use tokio::sync::watch;

use crate::keys::Keys;
use crate::spending::DailySpending;

const MAX_MESSAGE_CHARACTERS: usize = 300;

pub type EventWriter = Box<dyn Fn(&NetworkEvent) + Send + Sync>;

pub struct Journal {
    profile: ProfileName,
    keys: Arc<Keys>,
    spending: Arc<DailySpending>,
    write: EventWriter,
    traffic: Mutex<Traffic>,
    over_budget: watch::Sender<Option<String>>,
    refusal: watch::Sender<Option<ModelRefusal>>,
}

impl Journal {
    pub fn new(
        profile: ProfileName,
        keys: Arc<Keys>,
        spending: Arc<DailySpending>,
        write: EventWriter,
    ) -> Self {
        Self {
            profile,
            keys,
            spending,
            write,
            traffic: Mutex::default(),
            over_budget: watch::Sender::default(),
            refusal: watch::Sender::default(),
        }
    }

    pub fn record(&self, mut event: NetworkEvent) {
        event.mask(&self.keys.masker());
        if let Some(line) = self.count(event) {
            (self.write)(&line);
        }
    }

    /// Counts an event that an earlier daemon has written.
    pub fn replay(&self, event: NetworkEvent) {
        self.count(event);
    }

    pub fn record_refused(&self, target: &Target, reason: String) {
        self.record(unconnected(target, false, reason));
    }

    pub fn record_unreachable(&self, target: &Target, reason: String) {
        self.record(unconnected(target, true, reason));
    }

    /// The first reason stands.
    pub fn record_over_budget(&self, reason: String) {
        let is_first = self.traffic.lock().unwrap().over_budget.is_none();
        if is_first {
            self.record(NetworkEvent::BudgetExceeded { reason });
        }
    }

    pub fn record_model_refusal(&self, mut refusal: ModelRefusal) {
        // Masked first, because no mask knows a value that has been cut or escaped.
        let message = self.keys.masker().text(&refusal.denial.message);
        refusal.denial.message = printable(&shorten(&message, MAX_MESSAGE_CHARACTERS)).into();
        self.record(NetworkEvent::ModelRefused(refusal));
    }

    /// For a model call that was not refused. One that was sent before a refusal does not lift that.
    pub fn record_model_answer(&self, target: &Target, sent: Timestamp, succeeded: bool) {
        let traffic = self.traffic.lock().unwrap();
        let is_news = match &traffic.refusal {
            Some(refusal) => refusal.seen <= sent,
            None => succeeded && !traffic.has_got_through,
        };
        drop(traffic);

        if is_news {
            self.record(NetworkEvent::ModelAnswered { target: target.clone(), succeeded });
        }
    }

    pub fn refusal(&self) -> watch::Receiver<Option<ModelRefusal>> {
        self.refusal.subscribe()
    }

    pub fn has_got_through(&self) -> bool {
        self.traffic.lock().unwrap().has_got_through
    }

    pub fn over_budget(&self) -> watch::Receiver<Option<String>> {
        self.over_budget.subscribe()
    }

    pub fn activity(&self) -> Activity {
        let traffic = self.traffic.lock().unwrap();
        Activity { usage: traffic.usage.clone(), hosts: traffic.hosts() }
    }

    pub fn usage(&self) -> Usage {
        self.traffic.lock().unwrap().usage.clone()
    }

    /// Over all sessions of this one's profile.
    pub fn usd_today(&self) -> f64 {
        self.spending.usd(&self.profile, Utc::now().date_naive())
    }

    /// `None` if the operator has given no answer about `target`.
    pub fn was_approved(&self, target: &Target) -> Option<bool> {
        self.traffic.lock().unwrap().answers.get(target).copied()
    }

    /// Returns the line to write, if there is still room for one.
    fn count(&self, event: NetworkEvent) -> Option<NetworkEvent> {
        if let NetworkEvent::ModelCall { usd: Some(usd), day, .. } = &event {
            self.spending.add(&self.profile, *day, *usd);
        }

        let mut traffic = self.traffic.lock().unwrap();
        let line = traffic.add(event);
        if traffic.over_budget.is_some() {
            self.over_budget.send_replace(traffic.over_budget.clone());
        }
        if *self.refusal.borrow() != traffic.refusal {
            self.refusal.send_replace(traffic.refusal.clone());
        }
        line
    }
}

fn unconnected(target: &Target, allowed: bool, reason: String) -> NetworkEvent {
    NetworkEvent::Connection {
        target: target.clone(),
        allowed,
        bytes_sent: 0,
        bytes_received: 0,
        reason: Some(reason),
    }
}
