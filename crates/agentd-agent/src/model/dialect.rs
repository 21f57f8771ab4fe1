//! How requests to one model are written: by its settings, and by the quirks of its server.

use std::collections::HashSet;

use agentd_core::agent::Settings;

use super::quirks::Quirk;

#[derive(Clone)]
pub struct Dialect {
    pub settings: Settings,
    cache_key: String,
    quirks: HashSet<Quirk>,
}

impl Dialect {
    pub fn new(settings: Settings, cache_key: String) -> Self {
        let mut quirks = HashSet::new();
        if settings.base_url.contains("deepseek") {
            quirks.insert(Quirk::WantsReasoning);
        }
        Self { settings, cache_key, quirks }
    }

    pub fn with(&self, quirk: Quirk) -> Self {
        let mut dialect = self.clone();
        dialect.quirks.insert(quirk);
        dialect
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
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
        if self.has(Quirk::HasNoCacheKey) { None } else { Some(&self.cache_key) }
    }

    /// Other servers refuse fields that only OpenAI knows, or know only their older names.
    pub fn is_openai(&self) -> bool {
        self.settings.base_url.contains(".openai.")
    }
}
