//! What the engine can do before a run asks for it.

use std::collections::HashSet;
use std::sync::Arc;

use agentd_engine::Engine;

use crate::config::CurrentConfig;
use crate::live::LiveSessions;
use crate::queue::Queue;
use crate::store::ledger::Ledger;

pub struct EngineUpkeep {
    pub engine: Arc<dyn Engine>,
    pub config: CurrentConfig,
    pub live: Arc<LiveSessions>,
    pub queue: Arc<Queue>,
    pub ledger: Ledger,
}

impl EngineUpkeep {
    /// Removes the containers that an earlier daemon left, and gets the images ready.
    pub async fn run(self: Arc<Self>) {
        match self.remove_leftovers().await {
            Ok(()) => self.prepare_images().await,
            Err(error) => {
                not_ready("runs fail until Podman works; see agentd doctor", error.into())
            }
        }
    }

    async fn remove_leftovers(&self) -> agentd_engine::Result<()> {
        for id in self.engine.list().await? {
            let is_unreadable = self.ledger.unreadable_unfinished().contains(&id);
            if self.live.get(id).is_none() && !is_unreadable {
                self.engine.container(id).remove().await?;
            }
        }
        Ok(())
    }

    pub async fn prepare_images(self: Arc<Self>) {
        let config = self.config.get();
        let mut images = HashSet::new();
        for profile in &config.profiles {
            if self.queue.is_draining() || !images.insert(&profile.base_image) {
                continue;
            }
            let name = &profile.name;
            let prepared = self.engine.prepare_image(&profile.base_image, name, Arc::new(drop));
            if let Err(error) = prepared.await {
                not_ready(&format!("the image of profile {name} is not ready"), error.into());
            }
        }
    }
}

pub fn not_ready(what: &str, error: anyhow::Error) {
    tracing::warn!(event = "daemon.not_ready", cause = format!("{error:#}"), "{what}");
}
