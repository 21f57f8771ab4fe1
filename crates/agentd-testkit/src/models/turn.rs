//! What a scripted model does, whatever the API.

use serde_json::{Value, json};

/// What every call reports: input, output and cached tokens.
pub const CALL_USAGE: [u64; 3] = [100, 20, 30];

/// What a model does with one request.
#[derive(Clone, Default)]
pub struct Turn {
    pub thinking: String,
    pub text: String,
    /// Each tool's name, and its arguments as text.
    pub calls: Vec<(String, String)>,
    /// In place of the first of [`CALL_USAGE`].
    pub input_tokens: Option<u64>,
    pub hits_limit: bool,
    pub breaks_off: bool,
    /// A status, a `Retry-After` and a message.
    pub error: Option<(u16, &'static str, &'static str)>,
    /// A status and a body, in place of all the above.
    pub raw: Option<(u16, String)>,
}

impl Turn {
    pub fn say(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and(name, arguments)
    }

    pub fn bash(command: &str) -> Self {
        Self::call("bash", json!({ "command": command }))
    }

    /// The built-in agent's `end_session`.
    pub fn end(outcome: &str, evidence: &str) -> Self {
        Self::call("end_session", json!({ "outcome": outcome, "evidence": evidence }))
    }

    pub fn raw(status: u16, body: impl ToString) -> Self {
        Self { raw: Some((status, body.to_string())), ..Self::default() }
    }

    pub fn and(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    pub fn fail(status: u16, retry_after: &'static str, message: &'static str) -> Self {
        Self { error: Some((status, retry_after, message)), ..Self::default() }
    }

    pub(super) fn usage(&self) -> [u64; 3] {
        [self.input_tokens.unwrap_or(CALL_USAGE[0]), CALL_USAGE[1], CALL_USAGE[2]]
    }
}
