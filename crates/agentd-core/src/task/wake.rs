//! Why a session carries its task on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Wake {
    pub cause: Cause,
    /// An answer or a message is there word for word.
    pub text: String,
    /// The id of that message, so that a repeat of it wakes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_id: Option<Uuid>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// To the question that the task waited with.
    Answer,
    Message,
    Time,
    /// Children have ended, or one needs its parent.
    Tasks,
    Verify,
    Outage,
    Retry,
    /// Between the predecessors' work, or of a pull request with its base or its own branch.
    Conflict,
    /// A review of the task's pull request, or a comment on that or on its issue.
    Review,
    /// A failed check of its pull request.
    Check,
}

impl Wake {
    pub fn new(cause: Cause, text: impl Into<String>) -> Self {
        Self { cause, text: text.into(), message_id: None }
    }

    /// Both in one, for a session that was to be woken with `earlier`, and was held back again.
    pub fn after(self, earlier: Option<Self>) -> Self {
        let Some(Self { cause, text, .. }) = earlier else { return self };
        Self { cause, text: format!("{text}\n\nThe operator adds: {}", self.text), ..self }
    }
}
