//! One session's budget, and what its calls cost.

use std::sync::Arc;

use agentd_core::metering::{Bill, Budget, Call, Prices, Reading, Tokens};
use agentd_core::network::{NetworkEvent, Target};
use chrono::Utc;
use futures_util::future::BoxFuture;

use crate::journal::Journal;

/// What a call is charged for.
pub struct Charge {
    pub tokens: Tokens,
    pub is_estimate: bool,
}

/// A budget that other sessions draw on too.
pub trait SharedBudget: Send + Sync {
    /// Why no further model call may be made. It is asked before each.
    fn objection(&self) -> BoxFuture<'_, Option<String>>;
}

pub struct Billing {
    pub budget: Budget,
    pub shared_budget: Option<Box<dyn SharedBudget>>,
    pub prices: Prices,
    pub journal: Arc<Journal>,
}

impl Billing {
    pub fn has_budget(&self) -> bool {
        self.budget.is_set() || self.shared_budget.is_some()
    }

    /// Why `call` must not be made.
    pub async fn objection(&self, call: &Call) -> Option<String> {
        let earlier = self.journal.over_budget().borrow().clone();
        if earlier.is_some() {
            return earlier;
        }

        let own = self.budget.objection(call, &self.prices, &self.journal.usage());
        match (own, &self.shared_budget) {
            (None, Some(shared)) => shared.objection().await,
            (own, _) => own,
        }
    }

    /// Why no call must be made until tomorrow.
    pub fn daily_objection(&self) -> Option<String> {
        self.budget.daily_exhaustion(self.journal.usd_today())
    }

    pub fn stop_session(&self, reason: String) {
        self.journal.record_over_budget(reason);
    }

    pub fn charge(&self, target: &Target, call: &Call, reading: &Reading, charge: Charge) {
        let Bill { tokens, usd, unpriced } =
            Bill::new(reading, charge.tokens, call.model.as_deref(), &self.prices);
        let is_partly_priced = usd.is_some() && unpriced.is_some();

        self.journal.record(NetworkEvent::ModelCall {
            target: target.clone(),
            model: reading.model.as_ref().or(call.model.as_ref()).cloned(),
            tokens,
            usd,
            day: Utc::now().date_naive(),
            estimated: charge.is_estimate || is_partly_priced,
        });

        if let Some(model) = unpriced
            && self.budget.needs_prices()
        {
            self.stop_session(Budget::lacks_price(&model));
        }
    }
}
