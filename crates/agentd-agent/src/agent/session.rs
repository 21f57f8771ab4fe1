//! What an agent and its subagents share.

use std::collections::BTreeMap;
use std::rc::Rc;

use agentd_core::agent::Settings;
use agentd_core::names::SessionId;
use anyhow::Result;

use crate::briefing::Briefing;
use crate::conversation::Transcript;
use crate::model::{self, Habits, Model, Windows};
use crate::tools::McpServers;

pub struct Session {
    pub id: SessionId,
    /// The profile's, before a role changes them.
    pub settings: Settings,
    pub briefing: Briefing,
    pub servers: Rc<McpServers>,
    pub transcript: Rc<Transcript>,
    http: reqwest::Client,
    windows: Windows,
}

impl Session {
    pub async fn start(
        id: SessionId,
        settings: Settings,
        briefing: Briefing,
        transcript: Rc<Transcript>,
    ) -> Result<Self> {
        // A server could write for a read-only agent.
        let commands = if settings.read_only { &BTreeMap::new() } else { &settings.mcp };
        let servers = McpServers::start(commands).await;

        Ok(Self {
            id,
            settings,
            briefing,
            servers: Rc::new(servers),
            transcript,
            http: model::http_client()?,
            windows: Windows::default(),
        })
    }

    /// `habits` are those of a conversation that goes on.
    pub async fn model(&self, settings: Settings, habits: Option<Habits>) -> Model {
        let habits = habits.unwrap_or_else(|| Habits::new(self.id.to_string()));
        let window = self.windows.of(&self.http, &settings).await;
        Model::new(self.http.clone(), settings, window, habits)
    }
}
