//! What a server has answered.

use std::time::Duration;

use agentd_core::units::Timestamp;
use bytes::Bytes;
use chrono::DateTime;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

#[derive(Clone, Default)]
pub struct Reply {
    /// The method and the path that were asked for.
    pub request: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub was_redirected: bool,
    /// From the request to the headers.
    pub took: Duration,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim())
    }

    pub fn number(&self, header: &str) -> Option<u64> {
        self.header(header)?.parse().ok()
    }

    pub fn time(&self, header: &str) -> Option<Timestamp> {
        Some(DateTime::parse_from_rfc2822(self.header(header)?).ok()?.to_utc().into())
    }

    /// By the server's clock, a time before it began on the request.
    pub fn asked_at(&self) -> Option<Timestamp> {
        Some(self.time("date")?.minus(self.took))
    }

    /// The words of an error in a forge's own format. A proxy's page has none.
    pub fn message(&self) -> Option<String> {
        let json: Value = serde_json::from_slice(&self.body).ok()?;
        json.get("message").or(json.get("error"))?;

        let fields = ["message", "errors", "error", "error_description"];
        let words = fields.iter().map(|field| words_in(&json[field]));
        Some(words.filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": "))
    }

    /// Whether a forge says that the thing is not there. GitLab says `error` in place of `message`
    /// of a route that it does not know, and GitHub answers 410 also when issues are turned off.
    pub fn says_gone(&self) -> bool {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        matches!(self.status.as_u16(), 404 | 410)
            && json["message"].as_str().is_some_and(|message| !message.contains("disabled"))
    }
}

fn words_in(json: &Value) -> String {
    match json {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words_in).collect::<Vec<_>>().join(", "),
        other => other.get("message").map_or_else(|| other.to_string(), words_in),
    }
}
