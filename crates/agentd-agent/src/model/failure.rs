//! Which failures of a call are worth another try, and when.

use std::time::Duration;

use agentd_core::outcome::Outcome;
use agentd_core::text::shorten;
use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::End;

const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// How Anthropic, OpenAI, vLLM, llama.cpp and Gemini say that a prompt does not fit.
const TOO_LONG: [&str; 7] = [
    "prompt is too long",
    "context_length_exceeded",
    "context length",
    "context window",
    "context limit",
    "context size",
    "maximum number of tokens",
];

/// In an event, where there is no status to go by.
const LASTING: [&str; 6] =
    ["invalid_", "authentication", "permission", "not_found", "billing", "insufficient_quota"];

#[derive(Debug, PartialEq)]
pub enum Failure {
    Passing { message: String, wait: Option<Duration> },
    TooLong(String),
    Refused(String),
}

impl Failure {
    pub fn broken(error: impl Into<anyhow::Error>) -> Self {
        Self::Passing {
            message: format!("the model's reply broke off: {:#}", error.into()),
            wait: None,
        }
    }

    pub fn of_response(status: u16, headers: &HeaderMap, body: &str, now: DateTime<Utc>) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let seconds = |name, unit: f64| {
            Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok()
        };
        let date = || {
            (DateTime::parse_from_rfc2822(header("retry-after")?).ok()?.to_utc() - now)
                .to_std()
                .ok()
        };
        let wait = seconds("retry-after-ms", 1e-3).or(seconds("retry-after", 1.0)).or_else(date);
        let may_pass = matches!(status, 408 | 409 | 429 | 500..)
            && header("x-should-retry") != Some("false")
            && !body.contains("insufficient_quota");
        let said = serde_json::from_str(body).ok().and_then(|json| message_in(&json));
        let message = format!(
            "the model's server answered {status}: {}",
            shorten(said.as_deref().unwrap_or(body).trim(), 800)
        );
        match may_pass {
            true if status < 500 || !is_too_long(body) => {
                Self::Passing { message, wait: wait.map(|wait| wait.min(LONGEST_WAIT)) }
            }
            _ if status == 413 || is_too_long(body) => Self::TooLong(message),
            _ => Self::Refused(message),
        }
    }

    pub fn of_event(event: &Value) -> Option<Self> {
        let bare = Some(event).filter(|event| event["type"] == "error");
        let error = [&event["error"], &event["response"]["error"]]
            .into_iter()
            .find(|error| !error.is_null());
        let error = error.or(bare)?;
        let whole = error.to_string();
        let message = format!(
            "the model's server failed: {}",
            shorten(&message_in(error).unwrap_or(whole.clone()), 800)
        );
        let kind = format!("{} {}", error["type"], error["code"]);
        Some(match LASTING.iter().any(|sign| kind.contains(sign)) {
            _ if is_too_long(&whole) => Self::TooLong(message),
            true => Self::Refused(message),
            false => Self::Passing { message, wait: None },
        })
    }
}

fn is_too_long(text: &str) -> bool {
    TOO_LONG.iter().any(|sign| text.to_lowercase().contains(sign))
}

fn message_in(json: &Value) -> Option<String> {
    let places =
        [&json["error"]["message"], &json["message"], &json["error"], &json["detail"], json];
    places.into_iter().find_map(|place| place.as_str().map(str::to_owned))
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
            Failure::Passing { message, .. } => Self(Outcome::InfrastructureFailure, message),
            Failure::Refused(message) => Self(Outcome::UsageError, message),
            Failure::TooLong(message) => Self(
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
            Failure::Passing { wait, .. } => format!("again {wait:?}"),
            Failure::TooLong(_) => "too long".into(),
            Failure::Refused(message) => message.rsplit(": ").next().unwrap().into(),
        }
    }

    #[test]
    fn a_response_is_retried_only_if_that_can_help() {
        let quota = r#"{"error": {"message": "Pay", "code": "insufficient_quota"}}"#;
        for (status, header, body, expected) in [
            (429, ("retry-after", "7"), "", "again Some(7s)"),
            (429, ("retry-after-ms", "20"), "", "again Some(20ms)"),
            (503, ("retry-after", "Thu, 01 Jan 1970 00:01:00 GMT"), "", "again Some(60s)"),
            (529, ("retry-after", "-1"), "", "again None"),
            (429, ("retry-after", "1e9"), "maximum number of tokens a minute", "again Some(3600s)"),
            (500, ("x-should-retry", "false"), "No", "No"),
            (429, ("a", "b"), quota, "Pay"),
            (401, ("a", "b"), r#"{"error": {"message": "Bad key"}}"#, "Bad key"),
            (404, ("a", "b"), r#"{"error": "No such model"}"#, "No such model"),
            (400, ("a", "b"), "prompt is too long: 9 tokens > 8", "too long"),
        ] {
            let headers =
                HeaderMap::from_iter([(header.0.parse().unwrap(), header.1.parse().unwrap())]);
            let failure = Failure::of_response(status, &headers, body, DateTime::UNIX_EPOCH);
            assert_eq!(verdict(failure), expected);
        }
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
