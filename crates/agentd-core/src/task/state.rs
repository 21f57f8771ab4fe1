//! How a task stands.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::outcome::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TaskState {
    Queued,
    Running,
    Waiting,
    Done,
    Failed,
    Cancelled,
}

impl TaskState {
    /// Of a task whose last session ended so, with none to follow it.
    pub fn after(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Success | Outcome::NothingReady => Self::Done,
            Outcome::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}
