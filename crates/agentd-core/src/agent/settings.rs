//! The built-in agent's settings, as the daemon hands them to it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::ProfileName;

/// The variables in which the agent finds its settings, and its key's placeholder.
pub const SETTINGS_VARIABLE: &str = "AGENTD_AGENT";
pub const KEY_VARIABLE: &str = "AGENTD_MODEL_KEY";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// Without a final slash.
    pub base_url: String,
    pub model: String,
    pub api: Api,
    pub reasoning_effort: Option<String>,
    pub vision: bool,
    pub read_only: bool,
    pub context_window: u32,
    pub max_output_tokens: Option<u32>,
    pub max_rounds: u32,
    /// Each server's command, by its name.
    pub mcp: BTreeMap<String, Vec<String>>,
    /// How long the agent waits in its container before it is parked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub park_after_ms: Option<u64>,
    /// The profiles in which it may start children.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spawn: Vec<ProfileName>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum Api {
    #[strum(serialize = "chat", serialize = "chat_completions")]
    Chat,
    Responses,
    #[strum(serialize = "messages", serialize = "anthropic")]
    Messages,
}

impl Api {
    /// Below the base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
        }
    }
}
