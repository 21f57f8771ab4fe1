//! Whether another model call may be made.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::prices::Prices;
use super::request::Call;
use super::usage::{Usage, round_usd};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
    pub daily_usd: Option<f64>,
}

impl Budget {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// Whether it limits a task, and not only its profile's day.
    pub fn limits_a_task(&self) -> bool {
        self.tokens.is_some() || self.usd.is_some()
    }

    pub fn needs_prices(&self) -> bool {
        self.usd.or(self.daily_usd).is_some()
    }

    /// Why a budget in dollars does not hold for `model`.
    pub fn lacks_price(model: &str) -> String {
        format!(
            "the budget cannot be enforced: the model {model:?} has no price; add it under [prices]"
        )
    }

    /// Which of `tokens` and `usd` has been reached by `subject`, such as "the task". Dollars that
    /// are not known reach any limit.
    pub fn exhaustion(&self, subject: &str, tokens: u64, usd: Option<f64>) -> Option<String> {
        if let Some(limit) = self.tokens
            && tokens >= limit
        {
            return Some(format!(
                "{subject} has used {tokens} tokens, and budget.tokens is {limit}"
            ));
        }

        let usd = usd.map_or(f64::INFINITY, round_usd);
        if let Some(limit) = self.usd
            && usd >= limit
        {
            return Some(format!("{subject} has spent ${usd}, and budget.usd is {limit}"));
        }
        None
    }

    /// Why the profile must make no more calls today.
    pub fn daily_exhaustion(&self, usd_today: f64) -> Option<String> {
        let today = round_usd(usd_today);
        let limit = self.daily_usd.filter(|limit| today >= *limit)?;
        Some(format!("the profile has spent ${today} today (UTC), and budget.daily_usd is {limit}"))
    }

    /// Why `call` must not be made, after this session's `usage`. This leaves `daily_usd` aside.
    pub fn objection(&self, call: &Call, prices: &Prices, usage: &Usage) -> Option<String> {
        if let Some(reason) = self.exhaustion("the session", usage.tokens.total(), usage.usd) {
            return Some(reason);
        }

        let model = call.model.as_deref().unwrap_or_default();
        if self.needs_prices() && prices.find(model).is_none() {
            return Some(Self::lacks_price(model));
        }
        if self.is_set() && call.is_background {
            return Some(
                "the budget cannot be enforced: a background response reports no usage".into(),
            );
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use chrono::NaiveDate;

    use super::*;
    use crate::metering::{Price, Tokens};

    fn objection(budget: Budget, model: &str, usage: &Usage, usd_today: f64) -> Option<String> {
        let call = Call { model: Some(model.into()), is_background: false };
        let prices = Prices([("gpt-5".into(), Price::new(1.0, 15.0))].into());
        budget.objection(&call, &prices, usage).or(budget.daily_exhaustion(usd_today))
    }

    #[test]
    fn each_limit_refuses_once_it_is_reached() {
        let in_tokens = Budget { tokens: Some(100), ..Budget::default() };
        let in_dollars = Budget { usd: Some(1.0), ..Budget::default() };
        let ten_tokens = Tokens { output_tokens: 4, cache_read_tokens: 6, ..Tokens::default() };

        let mut usage = Usage::default();
        for calls_made in 0..=10 {
            for budget in [in_tokens, in_dollars] {
                let is_refused = objection(budget, "gpt-5", &usage, 0.0).is_some();
                assert_eq!(is_refused, calls_made == 10, "{budget:?} after {calls_made} calls");
            }
            usage.add(ten_tokens, Some(0.1), NaiveDate::MIN);
        }

        let daily = Budget { daily_usd: Some(2.0), ..Budget::default() };
        let unused = Usage::default();
        assert_eq!(objection(daily, "gpt-5", &unused, 1.9), None);
        assert!(objection(daily, "gpt-5", &unused, 2.0).is_some());
        assert!(objection(daily, "unknown", &unused, 0.0).unwrap().contains("no price"));

        assert_eq!(objection(Budget::default(), "unknown", &usage, 9.0), None);
    }
}
