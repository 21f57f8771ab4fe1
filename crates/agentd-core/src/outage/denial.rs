//! Reads from a provider's error whether waiting will help.
//!
//! An error may quote the request, which the session wrote. So only its status, its headers, its
//! codes and the very start of its message count.

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::units::Timestamp;

/// A monthly limit ends within this. A later time is taken for a mistake.
const FARTHEST_RESET: Duration = Duration::from_secs(35 * 86_400);
/// Agents sit out a shorter rate limit by themselves.
const LONG_RATE_LIMIT: Duration = Duration::from_secs(300);

/// In the error's type or code. OpenAI and Anthropic have several codes that hold `spend_limit`.
const SPENT_CODES: [&str; 8] = [
    "insufficient_quota",
    "spend_limit",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "credit_balance_exhausted",
    "billing_hard_limit_reached",
    "billing_error",
    "budget_exceeded",
];

/// How Anthropic's and OpenRouter's messages start where they have no code of their own.
const SPENT_OPENINGS: [&str; 5] = [
    "You have reached your specified API usage limits",
    "You have reached your specified workspace API usage limits",
    "You have reached your API usage limits",
    "Your credit balance is too low",
    "Key limit exceeded",
];

/// OpenRouter's, when it would still serve the key for another model or a smaller request.
const PARTLY_SPENT_OPENINGS: [&str; 3] = [
    "Rate limit exceeded: free-models-per-day",
    "This request requires more credits",
    "Prompt tokens limit exceeded",
];

/// The windows of a Claude subscription that hold for one family of models.
const ONE_MODEL_WINDOWS: [&str; 2] = ["seven_day_opus", "seven_day_sonnet"];

/// In the type or code of an error inside a stream, where there is no status to go by.
const DOWN_CODES: [&str; 6] =
    ["overloaded", "server_error", "api_error", "timeout_error", "unavailable", "slow_down"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DenialKind {
    /// A quota, a spend limit or the credit.
    Spent,
    /// The same, but other models or smaller requests may still get through.
    PartlySpent,
    /// The gateway's own, for `budget.daily_usd`.
    DailyBudget,
    RateLimited,
    Down,
    /// No connection, or one that broke.
    Unreachable,
}

impl DenialKind {
    /// Whether it will outlast an agent's own retries.
    pub fn is_lasting(self) -> bool {
        matches!(self, Self::Spent | Self::PartlySpent | Self::DailyBudget)
    }
}

/// A failure of a model call that will pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub kind: DenialKind,
    pub message: String,
    /// When it ends, if that is known.
    pub until: Option<Timestamp>,
}

impl Denial {
    /// `None` for what waiting will not mend, such as a wrong key, URL or model.
    pub fn of_reply<'a>(
        status: u16,
        header: impl Fn(&str) -> Option<&'a str>,
        body: &str,
        now: Timestamp,
    ) -> Option<Self> {
        let document: Value = serde_json::from_str(body).unwrap_or_default();
        let error = Error(error_in(&document));
        let reply = Reply { status: Some(status), header: &header, error, now };

        // What is not JSON is often a proxy's page of HTML.
        let said = error.message().unwrap_or(if body.starts_with('<') { "" } else { body.trim() });
        reply.denial(format!("{status} {said}").trim_end())
    }

    /// `event` came inside a reply whose status was a success.
    pub fn of_event(event: &Value, now: Timestamp) -> Option<Self> {
        let error = Error(error_in(event));
        // OpenRouter puts the status there.
        let status = error.0["code"].as_u64().and_then(|code| code.try_into().ok());
        let reply = Reply { status, header: &|_| None, error, now };
        reply.denial(error.message().unwrap_or(&error.codes()))
    }
}

fn error_in(document: &Value) -> &Value {
    let places = [&document["error"], &document["response"]["error"], &document[0]["error"]];
    places.into_iter().find(|error| !error.is_null()).unwrap_or(document)
}

#[derive(Clone, Copy)]
struct Error<'a>(&'a Value);

impl<'a> Error<'a> {
    fn message(self) -> Option<&'a str> {
        self.0["message"].as_str().or(self.0.as_str())
    }

    fn codes(self) -> String {
        let places = [&self.0["type"], &self.0["code"], &self.0["details"]["error_code"]];
        let codes: Vec<&str> = places.into_iter().filter_map(Value::as_str).collect();
        codes.join(" ")
    }

    fn has_code(self, parts: &[&str]) -> bool {
        let codes = self.codes();
        parts.iter().any(|part| codes.contains(part))
    }
}

struct Reply<'a, 'h> {
    status: Option<u16>,
    header: &'a dyn Fn(&str) -> Option<&'h str>,
    error: Error<'a>,
    now: Timestamp,
}

impl Reply<'_, '_> {
    fn denial(&self, message: &str) -> Option<Denial> {
        let kind = self.kind()?;
        let until = if kind.is_lasting() { self.reset() } else { None };
        Some(Denial { kind, message: message.into(), until })
    }

    fn kind(&self) -> Option<DenialKind> {
        match self.status {
            // A server that does not know the method or the protocol is the wrong one.
            Some(501 | 505) => None,
            Some(408 | 500..600) => Some(DenialKind::Down),
            Some(402) => self.spent().or(Some(DenialKind::Spent)),
            Some(400 | 403) => self.spent(),
            // ChatGPT's answer to a plan that has no Codex.
            Some(429) if self.error.has_code(&["usage_not_included"]) => None,
            Some(429) => self.spent().or(Some(self.rate_limit())),
            Some(_) => None,
            None => self.spent().or(self.passing_failure()),
        }
    }

    fn spent(&self) -> Option<DenialKind> {
        let subscription = |name| (self.header)(&format!("anthropic-ratelimit-unified-{name}"));
        if self.status == Some(429) && subscription("status") == Some("rejected") {
            let window = subscription("representative-claim").unwrap_or_default();
            let is_partly = ONE_MODEL_WINDOWS.contains(&window);
            return Some(if is_partly { DenialKind::PartlySpent } else { DenialKind::Spent });
        }

        if self.opens_with(&PARTLY_SPENT_OPENINGS) {
            Some(DenialKind::PartlySpent)
        } else if self.error.has_code(&SPENT_CODES) || self.opens_with(&SPENT_OPENINGS) {
            Some(DenialKind::Spent)
        } else {
            None
        }
    }

    fn rate_limit(&self) -> DenialKind {
        // Such limits are mostly for one model.
        match self.retry_after() {
            Some(time) if time.since(self.now) > LONG_RATE_LIMIT => DenialKind::PartlySpent,
            _ => DenialKind::RateLimited,
        }
    }

    fn passing_failure(&self) -> Option<DenialKind> {
        if self.error.has_code(&["rate_limit"]) {
            Some(DenialKind::RateLimited)
        } else {
            self.error.has_code(&DOWN_CODES).then_some(DenialKind::Down)
        }
    }

    fn opens_with(&self, openings: &[&str]) -> bool {
        let message = self.error.message().unwrap_or_default();
        // `FIELD: problem` starts with a name that the session chose.
        let is_about_a_field = self.status == Some(400) && message.contains(": ");
        !is_about_a_field && openings.iter().any(|opening| message.starts_with(opening))
    }

    /// Anthropic sends its subscription's reset with every reply, so the more specific come first.
    fn reset(&self) -> Option<Timestamp> {
        let Error(error) = self.error;
        let number = |text: Option<&str>| text?.trim().parse::<i64>().ok();
        let of_router = error["metadata"]["headers"]["X-RateLimit-Reset"].as_str();
        let of_subscription = (self.header)("anthropic-ratelimit-unified-reset");

        let named = [
            self.reset_in_message(),
            error["resets_at"].as_i64().and_then(at_second),
            error["resets_in_seconds"].as_u64().map(|seconds| self.after(seconds)),
            number(of_router).and_then(|milliseconds| at_second(milliseconds / 1000)),
            number(of_subscription).and_then(at_second),
            self.retry_after(),
        ];
        let farthest = self.now.plus(FARTHEST_RESET);
        named.into_iter().flatten().find(|time| self.now < *time && *time <= farthest)
    }

    fn reset_in_message(&self) -> Option<Timestamp> {
        let (_, rest) = self.error.message()?.split_once("regain access on ")?;
        let (time, _) = NaiveDateTime::parse_and_remainder(rest, "%Y-%m-%d at %H:%M").ok()?;
        Some(time.and_utc().into())
    }

    fn retry_after(&self) -> Option<Timestamp> {
        let text = (self.header)("retry-after")?.trim();
        match text.parse() {
            Ok(seconds) => Some(self.after(seconds)),
            Err(_) => Some(DateTime::parse_from_rfc2822(text).ok()?.to_utc().into()),
        }
    }

    fn after(&self, seconds: u64) -> Timestamp {
        self.now.plus(Duration::from_secs(seconds))
    }
}

fn at_second(seconds: i64) -> Option<Timestamp> {
    DateTime::from_timestamp(seconds, 0).map(Timestamp::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::DenialKind::{Down, PartlySpent, RateLimited, Spent};
    use super::*;

    /// 2027-01-15 08:00 UTC.
    const NOW: i64 = 1_800_000_000;
    const LIMIT: &str = "You have reached your specified API usage limits. You will regain access \
                         on 2027-01-15 at 09:00 UTC.";

    /// The kind, and the seconds until the reset.
    type Verdict = Option<(DenialKind, Option<u64>)>;

    fn verdict(denial: Option<Denial>) -> Verdict {
        let seconds = |until: Timestamp| until.since(at_second(NOW).unwrap()).as_secs();
        denial.map(|denial| (denial.kind, denial.until.map(seconds)))
    }

    fn reply(status: u16, headers: &[(&str, &str)], error: Value) -> Verdict {
        let header = |name: &str| Some(headers.iter().find(|(own, _)| *own == name)?.1);
        let body = json!({ "error": error }).to_string();
        verdict(Denial::of_reply(status, header, &body, at_second(NOW).unwrap()))
    }

    #[test]
    fn anthropics_limits_are_read() {
        let invalid = |message| json!({ "type": "invalid_request_error", "message": message });
        assert_eq!(reply(400, &[], invalid(LIMIT)), Some((Spent, Some(3600))));
        let no_credit = invalid("Your credit balance is too low to access the Anthropic API.");
        assert_eq!(reply(400, &[], no_credit), Some((Spent, None)));

        let limited = json!({ "type": "rate_limit_error", "message": "Slow down" });
        assert_eq!(reply(429, &[("retry-after", "9")], limited.clone()), Some((RateLimited, None)));
        let mut capped = limited.clone();
        capped["details"] = json!({ "error_code": "enforced_spend_limit_reached" });
        assert_eq!(reply(429, &[], capped), Some((Spent, None)));

        for (status, window, expected) in [
            ("rejected", "five_hour", (Spent, Some(60))),
            ("rejected", "seven_day_opus", (PartlySpent, Some(60))),
            ("allowed", "five_hour", (RateLimited, None)),
        ] {
            let headers = [
                ("anthropic-ratelimit-unified-status", status),
                ("anthropic-ratelimit-unified-representative-claim", window),
                ("anthropic-ratelimit-unified-reset", "1800000060"),
            ];
            assert_eq!(reply(429, &headers, limited.clone()), Some(expected), "{window}");
        }
    }

    #[test]
    fn openais_and_chatgpts_limits_are_read() {
        for (error, expected) in [
            (json!({ "type": "insufficient_quota" }), Some((Spent, None))),
            (json!({ "code": "project_spend_limit_exceeded" }), Some((Spent, None))),
            (json!({ "code": "rate_limit_exceeded" }), Some((RateLimited, None))),
            (
                json!({ "type": "usage_limit_reached", "resets_at": NOW + 5 }),
                Some((Spent, Some(5))),
            ),
            (
                json!({ "type": "usage_limit_reached", "resets_in_seconds": 7 }),
                Some((Spent, Some(7))),
            ),
            (json!({ "type": "usage_not_included" }), None),
        ] {
            assert_eq!(reply(429, &[], error.clone()), expected, "{error}");
        }
    }

    #[test]
    fn openrouters_limits_are_read() {
        for (status, message, expected) in [
            (402, "Insufficient credits", Some((Spent, None))),
            (402, "This request requires more credits, or fewer", Some((PartlySpent, None))),
            (403, "Key limit exceeded (total limit)", Some((Spent, None))),
            (403, "Your input was flagged", None),
        ] {
            let error = json!({ "code": status, "message": message });
            assert_eq!(reply(status, &[], error), expected, "{message}");
        }

        let free = json!({
            "message": "Rate limit exceeded: free-models-per-day. Add 10 credits",
            "metadata": { "headers": { "X-RateLimit-Reset": "1800000030000" } },
        });
        assert_eq!(reply(429, &[], free), Some((PartlySpent, Some(30))));
    }

    #[test]
    fn a_status_alone_tells_a_server_that_is_down_from_a_mistake() {
        for status in [500, 502, 503, 504, 529] {
            assert_eq!(reply(status, &[], Value::Null), Some((Down, None)), "{status}");
        }
        for status in [301, 400, 401, 403, 404, 413, 501] {
            assert_eq!(reply(status, &[], Value::Null), None, "{status}");
        }
        for wait in ["3600", "Fri, 15 Jan 2027 09:00:00 GMT"] {
            let long = reply(429, &[("retry-after", wait)], Value::Null);
            assert_eq!(long, Some((PartlySpent, Some(3600))), "{wait}");
        }
    }

    #[test]
    fn a_reset_that_is_past_or_absurd_is_not_known() {
        for reset in [NOW - 1, NOW * 2, i64::MAX] {
            let error = json!({ "type": "usage_limit_reached", "resets_at": reset });
            assert_eq!(reply(429, &[], error), Some((Spent, None)), "{reset}");
        }
    }

    #[test]
    fn words_that_a_server_quotes_from_the_request_count_for_nothing() {
        for (status, message) in [
            (400, format!("{LIMIT}: Extra inputs are not permitted")),
            (400, "Unknown parameter insufficient_quota".into()),
            (404, LIMIT.into()),
        ] {
            assert_eq!(reply(status, &[], json!({ "message": message })), None, "{message}");
        }
    }

    #[test]
    fn an_error_inside_a_stream_is_read_in_each_apis_shape() {
        for (event, expected) in [
            (json!({ "type": "error", "error": { "type": "overloaded_error" } }), Some(Down)),
            (json!({ "response": { "error": { "code": "insufficient_quota" } } }), Some(Spent)),
            (json!({ "type": "error", "code": "rate_limit_exceeded" }), Some(RateLimited)),
            (json!({ "error": { "code": 502, "message": "Provider left" } }), Some(Down)),
            (json!({ "response": { "error": { "code": "context_length_exceeded" } } }), None),
        ] {
            let denial = Denial::of_event(&event, at_second(NOW).unwrap());
            assert_eq!(denial.map(|denial| denial.kind), expected, "{event}");
        }
    }
}
