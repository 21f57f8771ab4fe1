//! What one call used and cost, over every model that worked on it.

use super::counts::{Iteration, LongWrites, Role};
use super::prices::{Price, Prices};
use super::reply::Reading;
use super::usage::{Tokens, round_usd};

#[derive(Debug, PartialEq)]
pub struct Bill {
    pub tokens: Tokens,
    /// `None` if the call's own model has no price.
    pub usd: Option<f64>,
    /// Another model that worked on the call and has no price. It is charged like the call's own.
    pub unpriced: Option<String>,
}

impl Bill {
    /// `tokens` are the reply's own counts, or an estimate of them. `requested` is the model that
    /// the request named.
    pub fn new(
        reading: &Reading,
        tokens: Tokens,
        requested: Option<&str>,
        prices: &Prices,
    ) -> Self {
        let own_models = || reading.model.as_deref().into_iter().chain(requested);
        let own_price = own_models().find_map(|model| prices.find(model));
        let mut bill = Self { tokens: Tokens::default(), usd: Some(0.0), unpriced: None };

        let remainder = beyond_iterations(reading, tokens);
        for part in reading.iterations.iter().chain([&remainder]) {
            let price = part.model.as_deref().and_then(|model| prices.find(model));
            // A server may answer with its own spelling of the model that was asked for.
            let is_own = part.role != Role::Fallback
                && part.model.as_deref().is_none_or(|model| own_models().any(|own| own == model));
            if price.is_none() && !is_own {
                bill.unpriced.clone_from(&part.model);
            }

            bill.tokens = bill.tokens.combine(part.tokens, u64::saturating_add);
            let cost = price.or(own_price).map(|price| cost_of(part, price));
            bill.usd = bill.usd.zip(cost).map(|(sum, cost)| round_usd(sum + cost));
        }
        bill
    }
}

/// What the reply's own counts hold that no iteration does. Without iterations, that is all.
fn beyond_iterations(reading: &Reading, mut tokens: Tokens) -> Iteration {
    let LongWrites { mut for_1h, mut for_12h } = reading.long_writes;
    for turn in reading.iterations.iter().filter(|iteration| iteration.role != Role::Aside) {
        tokens = tokens.combine(turn.tokens, u64::saturating_sub);
        for_1h = for_1h.saturating_sub(turn.long_writes.for_1h);
        for_12h = for_12h.saturating_sub(turn.long_writes.for_12h);
    }
    Iteration { model: None, tokens, long_writes: LongWrites { for_1h, for_12h }, role: Role::Turn }
}

fn cost_of(Iteration { tokens, long_writes, .. }: &Iteration, price: Price) -> f64 {
    let surcharge =
        |count: u64, rate: f64| count as f64 * (rate - price.cache_write).max(0.0) / 1e6;
    price.of(*tokens)
        + surcharge(long_writes.for_1h, price.cache_write_1h)
        + surcharge(long_writes.for_12h, price.cache_write_12h)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::metering::Meter;

    /// The bill for a stream of the model `small` with these usages. An input token of it costs $1
    /// and an output token $10. The model `large` costs ten times that.
    fn bill(usages: &[Value]) -> Bill {
        let mut meter = Meter::default();
        for usage in usages {
            meter.push(
                format!("data: {}\n\n", json!({ "model": "small", "usage": usage })).as_bytes(),
            );
        }
        let prices =
            [("small".into(), Price::new(1e6, 1e7)), ("large".into(), Price::new(1e7, 1e8))];
        Bill::new(meter.reading(), meter.reading().tokens.unwrap(), None, &Prices(prices.into()))
    }

    fn iteration(kind: &str, model: Option<&str>, input: u64, output: u64) -> Value {
        json!({ "type": kind, "model": model, "input_tokens": input, "output_tokens": output })
    }

    #[test]
    fn thinking_that_only_the_total_holds_is_output() {
        let usage = json!({ "prompt_tokens": 20, "completion_tokens": 424, "total_tokens": 1016 });
        assert_eq!(bill(&[usage]).tokens.output_tokens, 996);
    }

    #[test]
    fn cached_tokens_in_a_total_are_not_output() {
        let usage = json!({
            "input_tokens": 2, "output_tokens": 3, "cache_read_input_tokens": 50, "total_tokens": 55
        });
        assert_eq!(bill(&[usage]).tokens.output_tokens, 3);
    }

    #[test]
    fn a_compaction_and_an_advisor_are_added_each_at_its_own_price() {
        let iterations = [
            iteration("compaction", None, 100, 10),
            iteration("message", None, 3, 1),
            iteration("advisor_message", Some("large"), 5, 2),
            iteration("message", Some("small"), 4, 1),
        ];
        let usage = json!({ "input_tokens": 7, "output_tokens": 2, "iterations": iterations });
        let tokens = Tokens { input_tokens: 112, output_tokens: 14, ..Tokens::default() };
        assert_eq!(
            bill(&[usage]),
            Bill { tokens, usd: Some(200.0 + 27.0 + 250.0), unpriced: None }
        );
    }

    #[test]
    fn an_attempt_before_a_fallback_counts_and_a_model_without_a_price_is_named() {
        let iterations = [
            iteration("message", Some("new"), 5, 1),
            iteration("fallback_message", Some("small"), 4, 2),
        ];
        let bill =
            bill(&[json!({ "input_tokens": 4, "output_tokens": 2, "iterations": iterations })]);
        assert_eq!(bill.usd, Some(39.0));
        assert_eq!(bill.unpriced.as_deref(), Some("new"));
    }

    #[test]
    fn a_fallback_needs_its_own_price_and_another_spelling_of_the_model_does_not() {
        let unpriced = |kind| {
            let usage =
                json!({ "output_tokens": 1, "iterations": [iteration(kind, Some("new"), 0, 1)] });
            let mut meter = Meter::default();
            meter.push(json!({ "model": "new", "usage": usage }).to_string().as_bytes());
            meter.finish();
            let prices = Prices([("asked".into(), Price::new(1.0, 1.0))].into());
            Bill::new(meter.reading(), Tokens::default(), Some("asked"), &prices).unpriced
        };
        assert_eq!(unpriced("fallback_message").as_deref(), Some("new"));
        assert_eq!(unpriced("message"), None);
    }

    #[test]
    fn a_write_for_an_hour_costs_twice_the_input_though_the_last_event_omits_it() {
        let start = json!({
            "input_tokens": 0, "cache_creation_input_tokens": 14,
            "cache_creation": { "ephemeral_1h_input_tokens": 10, "ephemeral_5m_input_tokens": 4 }
        });
        let turn =
            json!({ "type": "message", "output_tokens": 1, "cache_creation_input_tokens": 14 });
        let end =
            json!({ "output_tokens": 1, "cache_creation_input_tokens": 14, "iterations": [turn] });
        assert_eq!(bill(&[start, end]).usd, Some(20.0 + 5.0 + 10.0));
    }

    #[test]
    fn openais_cache_writes_are_within_its_input() {
        let details = json!({
            "cached_tokens": 20, "cache_write_tokens": 6,
            "cache_write_tokens_details": { "ttl_12h_tokens": 2, "ttl_30m_tokens": 4 }
        });
        let bill = bill(&[json!({
            "input_tokens": 30, "output_tokens": 1, "total_tokens": 31, "input_tokens_details": details
        })]);
        let expected = Tokens {
            input_tokens: 4,
            output_tokens: 1,
            cache_read_tokens: 20,
            cache_write_tokens: 6,
        };
        assert_eq!(bill.tokens, expected);
        assert_eq!(bill.usd, Some(4.0 + 10.0 + 20.0 + 5.0 + 5.0));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_bill_has_the_larger_of_the_total_and_its_parts(
            [cached, written, fresh, output] in [0..500u64, 0..500u64, 1..500u64, 0..500u64],
            total in 0..3000u64,
        ) {
            let prompt = cached + written + fresh;
            let bill = bill(&[json!({
                "prompt_tokens": prompt, "completion_tokens": output, "total_tokens": total,
                "prompt_tokens_details": { "cached_tokens": cached, "cache_write_tokens": written }
            })]);
            prop_assert_eq!(bill.tokens.total(), total.max(prompt + output));
        }
    }
}
