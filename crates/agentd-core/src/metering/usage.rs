//! Counts of tokens, and what a session's calls add up to.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    pub(super) fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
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

    pub fn merge(&mut self, other: &Self) {
        self.tokens = self.tokens.combine(other.tokens, u64::saturating_add);
        self.calls += other.calls;
        self.usd = self.usd.zip(other.usd).map(|(sum, usd)| round_usd(sum + usd));
        for (day, usd) in &other.usd_by_day {
            let sum = self.usd_by_day.entry(*day).or_default();
            *sum = round_usd(*sum + usd);
        }
    }

    pub fn add(&mut self, tokens: Tokens, usd: Option<f64>, day: NaiveDate) {
        self.tokens = self.tokens.combine(tokens, u64::saturating_add);
        self.calls += 1;
        self.usd = self.usd.zip(usd).map(|(sum, usd)| round_usd(sum + usd));
        if let Some(usd) = usd {
            let sum = self.usd_by_day.entry(day).or_default();
            *sum = round_usd(*sum + usd);
        }
    }
}

/// Rounds away the error of binary fractions, so that ten calls of $0.10 reach a limit of $1.
pub(super) fn round_usd(usd: f64) -> f64 {
    (usd * 1e9).round() / 1e9
}
