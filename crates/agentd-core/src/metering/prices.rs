//! What each model's tokens cost.

use std::collections::BTreeMap;

use chrono::NaiveDate;

use super::usage::{Tokens, round_usd};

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
        let costs = tokens.counts().into_iter().zip(rates).map(|(count, rate)| count as f64 * rate);
        round_usd(costs.sum::<f64>() / 1e6)
    }
}

/// By a model's name, or by the start of one and a `*`.
#[derive(Clone, Debug, Default)]
pub struct Prices(pub BTreeMap<String, Price>);

impl Prices {
    pub fn find(&self, model: &str) -> Option<Price> {
        let candidates =
            self.0.iter().filter_map(|(name, price)| Some((Fit::of(name, model)?, price)));
        let (_, price) = candidates.max_by_key(|(fit, _)| *fit)?;
        Some(*price)
    }
}

/// How well a price's name fits a model, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Wildcard { prefix_length: usize },
    DatedVersion,
    Exact,
}

impl Fit {
    fn of(name: &str, model: &str) -> Option<Self> {
        if model == name {
            return Some(Self::Exact);
        }
        if model.strip_prefix(name).is_some_and(is_date_suffix) {
            return Some(Self::DatedVersion);
        }

        let prefix = name.strip_suffix('*')?;
        model.starts_with(prefix).then_some(Self::Wildcard { prefix_length: prefix.len() })
    }
}

fn is_date_suffix(text: &str) -> bool {
    let has_format = |format| NaiveDate::parse_from_str(text, format).is_ok();
    text.len() >= "-YYYYMMDD".len() && (has_format("-%Y%m%d") || has_format("-%Y-%m-%d"))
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
        assert_eq!(input("gpt-5"), Some(1.0));
        assert_eq!(input("gpt-5-2025-08-07"), Some(1.0));
        assert_eq!(input("gpt-5-20250807"), Some(1.0));
        assert_eq!(input("gpt-5-pro"), None);
        assert_eq!(input("gpt-5-1"), None);
        assert_eq!(input("claude-haiku"), Some(2.0));
        assert_eq!(input("claude-opus-4"), Some(3.0));

        let tokens = Tokens {
            input_tokens: 1000,
            output_tokens: 100,
            cache_read_tokens: 10_000,
            cache_write_tokens: 2000,
        };
        assert_eq!(prices().find("claude-opus").unwrap().of(tokens), 0.015);
    }
}
