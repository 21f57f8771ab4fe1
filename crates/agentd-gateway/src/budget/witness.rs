//! Notes whether a model call got through, or was refused for a cause that passes.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::network::Target;
use agentd_core::outage::{Denial, DenialKind, Key, ModelRefusal};
use agentd_core::units::Timestamp;
use chrono::Utc;

use crate::journal::Journal;

/// Hears of each model call that gets through, and when that was sent.
pub type SuccessListener = Arc<dyn Fn(&Target, &Key, Timestamp) + Send + Sync>;

/// Of one call.
pub struct Witness {
    pub journal: Arc<Journal>,
    pub on_success: SuccessListener,
    pub target: Target,
    pub key: Key,
    pub sent: Timestamp,
}

impl Witness {
    pub fn succeeded(&self) {
        self.journal.record_model_answer(&self.target, self.sent, true);
        (self.on_success)(&self.target, &self.key, self.sent);
    }

    /// `denial` is `None` if waiting will not help.
    pub fn failed(&self, denial: Option<Denial>) {
        let Some(denial) = denial else {
            return self.journal.record_model_answer(&self.target, self.sent, false);
        };

        let (target, key) = (self.target.clone(), self.key.clone());
        self.journal.record_model_refusal(ModelRefusal { target, key, denial, seen: now() });
    }

    pub fn lost_connection(&self, message: String) {
        self.failed(Some(Denial { kind: DenialKind::Unreachable, message, until: None }));
    }

    pub fn reached_daily_budget(&self, message: String) {
        let tomorrow = self.sent.start_of_day().plus(Duration::from_secs(86_400));
        self.failed(Some(Denial { kind: DenialKind::DailyBudget, message, until: Some(tomorrow) }));
    }
}

pub fn now() -> Timestamp {
    Utc::now().into()
}
