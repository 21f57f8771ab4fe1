//! How requests to one model are written: by its settings, and by the quirks of its server.

use std::collections::BTreeSet;

use agentd_core::agent::Settings;
use serde::{Deserialize, Serialize};

use super::quirks::Quirk;

#[derive(Clone)]
pub struct Dialect {
    pub settings: Settings,
    pub habits: Habits,
}

/// What shapes a conversation's requests besides the settings, and must outlast a parking.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Habits {
    cache_key: String,
    quirks: BTreeSet<Quirk>,
    /// The size at which the server was seen to cut prompts.
    pub hidden_limit: Option<u32>,
}

impl Habits {
    pub fn new(cache_key: String) -> Self {
        Self { cache_key, quirks: BTreeSet::new(), hidden_limit: None }
    }
}

impl Dialect {
    pub fn new(settings: Settings, mut habits: Habits) -> Self {
        if settings.base_url.contains("deepseek") {
            habits.quirks.insert(Quirk::WantsReasoning);
        }
        Self { settings, habits }
    }

    pub fn with(&self, quirk: Quirk) -> Self {
        let mut dialect = self.clone();
        dialect.habits.quirks.insert(quirk);
        dialect
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.habits.quirks.contains(&quirk)
    }

    /// The nearest to `reasoning_effort` that the model takes.
    pub fn effort(&self) -> Option<&str> {
        match self.settings.reasoning_effort.as_deref()? {
            _ if self.has(Quirk::HasNoEffort) => None,
            "none" if self.has(Quirk::AlwaysThinks) => Some("low"),
            effort => Some(effort),
        }
    }

    pub fn cache_key(&self) -> Option<&str> {
        if self.has(Quirk::HasNoCacheKey) { None } else { Some(&self.habits.cache_key) }
    }

    /// Other servers refuse fields that only OpenAI knows, or know only their older names.
    pub fn is_openai(&self) -> bool {
        self.settings.base_url.contains(".openai.")
    }
}
