//! What starts a session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    /// `agentd run`, the dashboard, or a request to the API.
    Manual,
    Schedule,
    Resume,
    Webhook,
    /// What the task waited for has come, or someone has written to it.
    Wake,
    Backlog,
    /// A session of another task.
    Spawn,
    Mail,
    /// A labelled issue, or a comment for a task whose records are gone.
    Forge,
}
