//! What an agent and its subagents share.

use std::collections::BTreeMap;
use std::rc::Rc;

use agentd_core::agent::Settings;
use agentd_core::names::SessionId;
use anyhow::Result;

use crate::briefing::Briefing;
use crate::conversation::Transcript;
use crate::model::{self, Model, Windows};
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
    pub async fn start(id: SessionId, settings: Settings, transcript: Transcript) -> Result<Self> {
        // A server could write for a read-only agent.
        let commands = if settings.read_only { &BTreeMap::new() } else { &settings.mcp };
        let servers = McpServers::start(commands).await;

        Ok(Self {
            id,
            settings,
            briefing: Briefing::read(),
            servers: Rc::new(servers),
            transcript: Rc::new(transcript),
            http: model::http_client()?,
            windows: Windows::default(),
        })
    }

    pub async fn model(&self, settings: Settings) -> Model {
        let window = self.windows.of(&self.http, &settings).await;
        Model::new(self.http.clone(), settings, window, self.id.to_string())
    }
}
