//! A search through the tasks.

use agentd_core::names::SessionId;
use agentd_core::search::Excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::task::Task;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchQuery {
    /// Words that must all occur in one session, whole or in part, in any letter case.
    #[serde(alias = "q")]
    pub text: String,
    /// Only the newest so many tasks: 50 by default, and at most 1,000.
    pub limit: Option<u32>,
}

impl SearchQuery {
    pub const DEFAULT_LIMIT: u32 = 50;
    pub const MAX_LIMIT: u32 = 1000;
}

/// A task that matches.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoundTask {
    #[serde(flatten)]
    pub task: Task,
    /// The newest of its sessions that matches.
    pub session_id: SessionId,
    pub matches: Vec<Excerpt>,
}
