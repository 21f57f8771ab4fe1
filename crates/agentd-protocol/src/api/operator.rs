//! The operator's commands, and their answers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::units::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseRequest {
    pub profile: Option<String>,
}

/// Whose schedules and webhooks are held.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Paused {
    pub all: bool,
    pub profiles: BTreeSet<ProfileName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PruneRequest {
    pub ended_before: Timestamp,
    /// Only count the records.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    pub records: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reloaded {
    pub profiles: usize,
    /// Keys that have changed, and keep their old values until then.
    pub needs_restart: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Said {
    /// The question that the text answers. Without one, it went to the inbox.
    pub answers: Option<String>,
    /// The session that the text has woken, if the task was parked or had ended.
    #[serde(default)]
    pub woke: Option<SessionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShellAccess {
    /// The folder of the socket on which init hands out terminals.
    pub folder: PathBuf,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct WebAccess {
    pub url: String,
    pub token: String,
}
