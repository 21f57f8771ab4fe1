//! Which failures of a call are worth another try, and when.

use std::time::Duration;

use agentd_core::outcome::Outcome;
use agentd_core::text::shorten;
use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::end::End;

/// How servers say that a prompt does not fit. Like all signs here, these are in lower case.
const TOO_LONG: [&str; 19] = [
    "context_length_exceeded",
    "context length",
    "context window",
    "context_window_exceeded",
    "context limit",
    "context size",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input too long",
    "maximum number of tokens",
    "maximum prompt length",
    "maximum input length",
    "range of input length",
    "prompt token count",
    "input tokens exceed",
    "model token limit",
    "reduce the length of the messages",
    "`inputs` tokens + `max_new_tokens`",
];

/// How Groq, Ollama and llama.cpp say that the model wrote a call which they cannot read.
const GARBLED: [&str; 5] = [
    "tool_use_failed",
    "output_parse_failed",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
];

/// In the type or the code of an error in an event, where there is no status to go by.
const PERMANENT_KINDS: [&str; 13] = [
    "invalid_",
    "authentication",
    "permission",
    "not_found",
    "billing",
    "insufficient_quota",
    "unsupported",
    "image",
    "data_residency",
    "policy",
    "content_filter",
    "moderation",
    "data_inspection",
];

/// The same, in its message.
const PERMANENT_WORDS: [&str; 5] =
    ["usage polic", "content polic", "filtering polic", "management polic", "safety system"];

/// A `finish_reason` that is the server's failure, and not the model's choice.
const FAILED_FINISHES: [&str; 4] =
    ["error", "network_error", "insufficient_system_resource", "abort"];

/// In a refusal that may be about a tool's schema. The last is all that Gemini says.
const ABOUT_TOOLS: [&str; 4] = ["tool", "function", "schema", "invalid argument"];

/// In a refusal that may be about reasoning which was sent back. `rs_` begins OpenAI's id of that.
const ABOUT_SIGNATURES: [&str; 6] =
    ["signature", "encrypted", "thinking", "reasoning", "'rs_", "invalid argument"];

/// The server will not take the request as it is.
#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub message: String,
}

impl Refusal {
    pub fn is_about_images(&self) -> bool {
        self.message.contains("image")
    }

    pub fn is_about_signatures(&self) -> bool {
        has_sign(&self.message, &ABOUT_SIGNATURES)
    }

    pub fn is_about_tools(&self) -> bool {
        has_sign(&self.message, &ABOUT_TOOLS)
    }
}

#[derive(Debug, PartialEq)]
pub enum Failure {
    Transient {
        message: String,
        wait: Option<Duration>,
    },
    TooLong(String),
    Refused(Refusal),
    /// The model's mistake, of which it must hear.
    Garbled(String),
}

impl Failure {
    pub fn broken(error: impl Into<anyhow::Error>) -> Self {
        Self::Transient {
            message: format!("the model's reply broke off: {:#}", error.into()),
            wait: None,
        }
    }

    pub fn of_response(status: u16, headers: &HeaderMap, body: &str, now: DateTime<Utc>) -> Self {
        let wait = retry_after(headers, now);
        let is_retryable = is_transient(status.into())
            && header(headers, "x-should-retry") != Some("false")
            && !body.contains("insufficient_quota");

        let said = serde_json::from_str(body).ok().and_then(|json| message_in(&json));
        let message = format!(
            "the model's server answered {status}: {}",
            shorten(said.as_deref().unwrap_or(body).trim(), 800)
        );

        // A limit on tokens a minute is worded much like one on the prompt.
        if is_retryable && status < 500 {
            Self::Transient { message, wait }
        } else if status == 429 {
            Self::Refused(Refusal { message })
        } else if has_sign(body, &GARBLED) {
            Self::Garbled(message)
        } else if status == 413 || has_sign(body, &TOO_LONG) {
            Self::TooLong(message)
        } else if is_retryable {
            Self::Transient { message, wait }
        } else {
            Self::Refused(Refusal { message })
        }
    }

    pub fn of_event(event: &Value) -> Option<Self> {
        let error = error_in(event)?;
        let whole = error.to_string();
        let said = message_in(error).unwrap_or(whole.clone());
        let message = format!("the model's server failed: {}", shorten(&said, 800));

        let kind = format!("{} {}", error["type"], error["code"]);
        let is_permanent = match status_in(error) {
            Some(status) if !is_transient(status) => true,
            _ => has_sign(&kind, &PERMANENT_KINDS) || has_sign(&said, &PERMANENT_WORDS),
        };
        let is_rate_limit = status_in(error) == Some(429) || kind.contains("rate_limit");

        let failure = if is_rate_limit && !is_permanent {
            Self::Transient { message, wait: None }
        } else if has_sign(&whole, &GARBLED) {
            Self::Garbled(message)
        } else if has_sign(&whole, &TOO_LONG) {
            Self::TooLong(message)
        } else if is_permanent {
            Self::Refused(Refusal { message })
        } else {
            Self::Transient { message, wait: None }
        };
        Some(failure)
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = headers.get(name)?.to_str().ok()?;
    Some(value.trim())
}

/// The wait that the server asks for: in milliseconds, in seconds or until a date.
fn retry_after(headers: &HeaderMap, now: DateTime<Utc>) -> Option<Duration> {
    let in_unit = |name, seconds: f64| {
        let number: f64 = header(headers, name)?.parse().ok()?;
        Duration::try_from_secs_f64(number * seconds).ok()
    };
    let until_date = || {
        let date = DateTime::parse_from_rfc2822(header(headers, "retry-after")?).ok()?;
        (date.to_utc() - now).to_std().ok()
    };
    in_unit("retry-after-ms", 1e-3).or(in_unit("retry-after", 1.0)).or_else(until_date)
}

fn is_transient(status: u64) -> bool {
    matches!(status, 408 | 409 | 429 | 500..)
}

fn has_sign(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}

fn error_in(event: &Value) -> Option<&Value> {
    let choice = &event["choices"][0];
    let candidates =
        [&event["error"], &event["response"]["error"], &choice["error"], &event["x_groq"]["error"]];
    if let Some(error) = candidates.into_iter().find(|error| !error.is_null() && *error != "") {
        return Some(error);
    }

    if event["type"] == "error" || event["type"] == "response.failed" || event["object"] == "error"
    {
        return Some(event);
    }

    let reason = &choice["finish_reason"];
    FAILED_FINISHES.iter().any(|failed| reason == failed).then_some(reason)
}

/// Routers put the status that they would have answered into the error, as a number or as text.
fn status_in(error: &Value) -> Option<u64> {
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let mut numbers =
        ["code", "status", "status_code"].iter().filter_map(|key| number(&error[key]));
    numbers.find(|status| (400..600).contains(status))
}

fn message_in(json: &Value) -> Option<String> {
    // Gemini puts its error into a list.
    let json = json.get(0).unwrap_or(json);
    let error = json.get("error").unwrap_or(json);
    let candidates = [&error["message"], &json["message"], error, &json["detail"]];
    let message = candidates.into_iter().find_map(Value::as_str)?;

    // OpenRouter's own message says only that its provider has failed.
    match error["metadata"]["raw"].as_str() {
        Some(cause) => Some(format!("{message}: {cause}")),
        None => Some(message.into()),
    }
}

/// Half a second, doubling up to a minute, less a little so that sessions do not retry in step.
pub fn back_off(attempt: u32) -> Duration {
    Duration::from_millis(250 << attempt.min(8))
        .min(Duration::from_secs(60))
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

impl From<Failure> for End {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Transient { message, .. } => {
                Self::new(Outcome::InfrastructureFailure, message)
            }
            Failure::Refused(Refusal { message }) => Self::new(Outcome::UsageError, message),
            Failure::Garbled(message) => Self::new(Outcome::WorkFailed, message),
            Failure::TooLong(message) => Self::new(
                Outcome::UsageError,
                format!(
                    "the task and its instructions alone do not fit the model's context: {message}"
                ),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(failure: Failure) -> String {
        match failure {
            Failure::Transient { wait, .. } => format!("again {wait:?}"),
            Failure::TooLong(_) => "too long".into(),
            Failure::Garbled(_) => "garbled".into(),
            Failure::Refused(Refusal { message }) => message.rsplit(": ").next().unwrap().into(),
        }
    }

    #[test]
    fn a_response_is_retried_only_if_that_can_help() {
        let quota = r#"{"error": {"message": "Pay", "code": "insufficient_quota"}}"#;
        let with_header = |status, name: &str, value: &str, body: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            verdict(Failure::of_response(status, &headers, body, DateTime::UNIX_EPOCH))
        };
        let date = "Thu, 01 Jan 1970 00:01:00 GMT";
        let rate_limit = "maximum number of tokens a minute";
        assert_eq!(with_header(429, "retry-after", "7", ""), "again Some(7s)");
        assert_eq!(with_header(429, "retry-after-ms", "20", ""), "again Some(20ms)");
        assert_eq!(with_header(503, "retry-after", date, ""), "again Some(60s)");
        assert_eq!(with_header(529, "retry-after", "-1", ""), "again None");
        assert_eq!(with_header(429, "retry-after", "3600", rate_limit), "again Some(3600s)");
        assert_eq!(with_header(429, "x-should-retry", "false", rate_limit), rate_limit);
        assert_eq!(with_header(500, "x-should-retry", "false", "No"), "No");

        let with_body = |status, body: &str| with_header(status, "a", "b", body);
        assert_eq!(with_body(429, quota), "Pay");
        assert_eq!(with_body(401, r#"{"error": {"message": "Bad key"}}"#), "Bad key");
        assert_eq!(with_body(404, r#"{"error": "No such model"}"#), "No such model");
        assert_eq!(with_body(400, "prompt is too long: 9 tokens > 8"), "too long");
    }

    fn in_response(status: u16, body: Value) -> String {
        let now = DateTime::UNIX_EPOCH;
        verdict(Failure::of_response(status, &HeaderMap::new(), &body.to_string(), now))
    }

    fn in_stream(error: Value) -> String {
        verdict(Failure::of_event(&json!({ "error": error })).unwrap())
    }

    #[test]
    fn a_long_prompt_is_known_in_each_servers_words() {
        for said in [
            "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
            "Please reduce the length of the messages or completion.",
            "request (3521 tokens) exceeds the available context size (1024 tokens)",
            "Input is too long for requested model.",
            "Your request exceeded model token limit: 262144",
            "prompt token count of 9 exceeds the limit of 8",
        ] {
            assert_eq!(in_response(400, json!({ "error": said })), "too long", "{said}");
            assert_eq!(in_stream(json!({ "message": said, "code": 400 })), "too long", "{said}");
        }
    }

    #[test]
    fn a_refusal_inside_a_stream_is_not_tried_again() {
        for code in [json!("bio_policy"), json!("content_filter"), json!(403), json!("400")] {
            assert_eq!(in_stream(json!({ "code": code, "message": "No" })), "No", "{code}");
        }
        let blocked = "Output blocked by content filtering policy";
        assert_eq!(in_stream(json!({ "type": "api_error", "message": blocked })), blocked);
        for code in [json!("server_error"), json!(502), json!("1302")] {
            assert_eq!(in_stream(json!({ "code": code, "message": "No" })), "again None", "{code}");
        }
        let slow_down = json!({ "code": 429, "message": "maximum number of tokens a minute" });
        assert_eq!(in_stream(slow_down), "again None");
    }

    #[test]
    fn an_unreadable_call_is_the_models_mistake_whatever_it_was_about() {
        let error = json!({
            "type": "invalid_request_error", "code": "tool_use_failed",
            "failed_generation": "grep 'context window'",
        });
        assert_eq!(in_response(400, json!({ "error": error })), "garbled");
        assert_eq!(in_stream(error), "garbled");
        assert_eq!(in_response(500, json!({ "error": "error parsing tool call" })), "garbled");
    }

    #[test]
    fn the_cause_is_found_inside_a_wrapper() {
        assert_eq!(in_response(400, json!([{ "error": { "message": "Cause" } }])), "Cause");
        let routed =
            json!({ "message": "Provider returned error", "metadata": { "raw": "Cause" } });
        assert_eq!(in_response(400, json!({ "error": routed })), "Cause");
    }

    #[test]
    fn an_error_inside_a_stream_is_found_in_each_apis_shape() {
        for (event, expected) in [
            (
                json!({ "type": "error", "error": { "type": "overloaded_error" } }),
                Some("again None"),
            ),
            (json!({ "type": "error", "code": "invalid_prompt", "message": "No" }), Some("No")),
            (
                json!({ "response": { "error": { "code": "context_length_exceeded" } } }),
                Some("too long"),
            ),
            (json!({ "error": "out of memory" }), Some("again None")),
            (json!({ "type": "response.created", "response": { "error": null } }), None),
        ] {
            assert_eq!(Failure::of_event(&event).map(verdict).as_deref(), expected);
        }
    }
}
