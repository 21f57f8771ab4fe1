//! What model calls cost, and whether another may be made.

mod bill;
mod counts;
mod endpoint;
mod reply;
mod request;

use std::collections::BTreeMap;

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use bill::Bill;
pub use endpoint::Endpoint;
pub use reply::{Meter, Reading};
pub use request::Call;

/// The four counts do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
}

impl Tokens {
    pub fn counts(&self) -> [u64; 4] {
        [self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens]
    }

    pub fn total(&self) -> u64 {
        self.counts().into_iter().fold(0, u64::saturating_add)
    }

    /// Applies `operation` to each kind's two counts.
    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: operation(self.input_tokens, other.input_tokens),
            output_tokens: operation(self.output_tokens, other.output_tokens),
            cache_read_tokens: operation(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens: operation(self.cache_write_tokens, other.cache_write_tokens),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    #[serde(flatten)]
    pub tokens: Tokens,
    pub calls: u64,
    /// `None` once a call had no price.
    pub usd: Option<f64>,
    /// What the priced calls cost, by their day in UTC.
    pub usd_by_day: BTreeMap<NaiveDate, f64>,
}

impl Default for Usage {
    fn default() -> Self {
        Self { tokens: Tokens::default(), calls: 0, usd: Some(0.0), usd_by_day: BTreeMap::new() }
    }
}

impl Usage {
    pub fn priced_usd(&self) -> f64 {
        self.usd_by_day.values().sum()
    }

    pub fn add(&mut self, tokens: Tokens, usd: Option<f64>, day: NaiveDate) {
        self.tokens = self.tokens.combine(tokens, u64::saturating_add);
        self.calls += 1;
        self.usd = self.usd.zip(usd).map(|(sum, usd)| tidy(sum + usd));
        if let Some(usd) = usd {
            let sum = self.usd_by_day.entry(day).or_default();
            *sum = tidy(*sum + usd);
        }
    }
}

/// Rounds away the error of binary fractions, so that ten calls of $0.10 reach a limit of $1.
fn tidy(usd: f64) -> f64 {
    (usd * 1e9).round() / 1e9
}

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// For writes that Anthropic keeps for an hour.
    pub cache_write_1h: f64,
    /// For writes that OpenAI keeps for twelve.
    pub cache_write_12h: f64,
}

impl Price {
    /// With the usual surcharges for writing the cache. No provider charges more than the input's
    /// price to read it.
    pub fn new(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cache_read: input,
            cache_write: input * 1.25,
            cache_write_1h: input * 2.0,
            cache_write_12h: input * 2.5,
        }
    }

    pub fn of(&self, tokens: Tokens) -> f64 {
        let rates = [self.input, self.output, self.cache_read, self.cache_write];
        tidy(
            tokens
                .counts()
                .into_iter()
                .zip(rates)
                .map(|(count, rate)| count as f64 * rate)
                .sum::<f64>()
                / 1e6,
        )
    }
}

/// By a model's name, or by the start of one and a `*`.
#[derive(Clone, Debug, Default)]
pub struct Prices(pub BTreeMap<String, Price>);

impl Prices {
    pub fn find(&self, model: &str) -> Option<Price> {
        let is_date = |text: &str| {
            ["-%Y%m%d", "-%Y-%m-%d"]
                .iter()
                .any(|format| text.len() >= 9 && NaiveDate::parse_from_str(text, format).is_ok())
        };
        let fit = |name: &str| match (name.strip_suffix('*'), model.strip_prefix(name)) {
            (_, Some("")) => Some(usize::MAX),
            (_, Some(rest)) if is_date(rest) => Some(usize::MAX - 1),
            (start, _) => start.filter(|start| model.starts_with(start)).map(str::len),
        };
        self.0
            .iter()
            .filter_map(|(name, price)| Some((fit(name)?, *price)))
            .max_by_key(|(fit, _)| *fit)
            .map(|(_, price)| price)
    }
}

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

    pub fn needs_prices(&self) -> bool {
        self.usd.or(self.daily_usd).is_some()
    }

    /// Why a budget in dollars does not hold for `model`.
    pub fn lacks_price(model: &str) -> String {
        format!(
            "the budget cannot be enforced: the model {model:?} has no price; add it under [prices]"
        )
    }

    /// Why `call` must not be made, after this session's `usage` and its profile's `usd_today`.
    pub fn objection(
        &self,
        call: &Call,
        prices: &Prices,
        usage: &Usage,
        usd_today: f64,
    ) -> Option<String> {
        let (tokens, usd, today) =
            (usage.tokens.total(), usage.usd.unwrap_or(f64::INFINITY), tidy(usd_today));
        let model = call.model.as_deref().unwrap_or_default();
        if let Some(limit) = self.tokens.filter(|limit| tokens >= *limit) {
            Some(format!("the session has used {tokens} tokens, and budget.tokens is {limit}"))
        } else if let Some(limit) = self.usd.filter(|limit| usd >= *limit) {
            Some(format!("the session has spent ${usd}, and budget.usd is {limit}"))
        } else if let Some(limit) = self.daily_usd.filter(|limit| today >= *limit) {
            Some(format!(
                "the profile has spent ${today} today (UTC), and budget.daily_usd is {limit}"
            ))
        } else if self.needs_prices() && prices.find(model).is_none() {
            Some(Self::lacks_price(model))
        } else {
            (self.is_set() && call.is_background).then(|| {
                "the budget cannot be enforced: a background response reports no usage".into()
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prices() -> Prices {
        let price = |input| Price { cache_read: 0.3, cache_write: 3.75, ..Price::new(input, 15.0) };
        Prices(
            [("gpt-5", 1.0), ("claude-*", 2.0), ("claude-opus*", 3.0)]
                .map(|(name, input)| (name.into(), price(input)))
                .into(),
        )
    }

    #[test]
    fn a_price_covers_dated_versions_but_not_other_models() {
        let input = |model| prices().find(model).map(|price| price.input);
        let models = [
            "gpt-5",
            "gpt-5-2025-08-07",
            "gpt-5-20250807",
            "gpt-5-pro",
            "gpt-5-1",
            "claude-haiku",
            "claude-opus-4",
        ];
        assert_eq!(
            models.map(input),
            [Some(1.0), Some(1.0), Some(1.0), None, None, Some(2.0), Some(3.0)]
        );
        let tokens = Tokens {
            input_tokens: 1000,
            output_tokens: 100,
            cache_read_tokens: 10_000,
            cache_write_tokens: 2000,
        };
        assert_eq!(prices().find("claude-opus").unwrap().of(tokens), 0.015);
    }

    #[test]
    fn each_limit_refuses_once_it_is_reached() {
        let call = |model: &str| Call { model: Some(model.into()), is_background: false };
        let mut usage = Usage::default();
        let limits = [
            Budget { tokens: Some(100), ..Budget::default() },
            Budget { usd: Some(1.0), ..Budget::default() },
        ];
        for made in 0..=10 {
            assert_eq!(
                limits.map(|budget| budget
                    .objection(&call("gpt-5"), &prices(), &usage, 0.0)
                    .is_some()),
                [made == 10; 2]
            );
            usage.add(
                Tokens { output_tokens: 4, cache_read_tokens: 6, ..Tokens::default() },
                Some(0.1),
                NaiveDate::MIN,
            );
        }
        let daily = |model, today| {
            Budget { daily_usd: Some(2.0), ..Budget::default() }.objection(
                &call(model),
                &prices(),
                &Usage::default(),
                today,
            )
        };
        assert!(daily("gpt-5", 1.9).is_none() && daily("gpt-5", 2.0).is_some());
        assert!(daily("unknown", 0.0).unwrap().contains("no price"));
        assert_eq!(Budget::default().objection(&call("unknown"), &prices(), &usage, 9.0), None);
    }
}
