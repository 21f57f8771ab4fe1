//! Reads the config again.

use std::sync::Arc;

use agentd_config::{Config, ConfigError, ConfigFile};
use agentd_protocol::api::Reloaded;
use anyhow::Result;
use tokio::signal::unix::Signal;

use crate::config::CurrentConfig;
use crate::credentials;
use crate::engine_upkeep::EngineUpkeep;
use crate::queue::Queue;

pub struct Reloader {
    pub file: ConfigFile,
    pub config: CurrentConfig,
    pub queue: Arc<Queue>,
    pub engine_upkeep: Arc<EngineUpkeep>,
}

impl Reloader {
    pub async fn reload_on(self: Arc<Self>, mut signal: Signal) {
        while signal.recv().await.is_some() {
            // It logs its own failure.
            let _ = self.reload();
        }
    }

    /// A bad file changes nothing.
    pub fn reload(&self) -> Result<Reloaded> {
        let mut config = self.load().inspect_err(log_refusal)?;
        let needs_restart;
        (config.daemon, needs_restart) = self.config.get().daemon.reloaded(&config.daemon);
        let reloaded = Reloaded {
            profiles: config.profiles.len(),
            needs_restart: needs_restart.iter().map(ToString::to_string).collect(),
            warnings: credentials::problems(&config),
        };

        self.config.replace(config);
        tracing::info!(
            event = "config.reloaded",
            profiles = reloaded.profiles,
            needs_restart = needs_restart.join(", "),
            warnings = reloaded.warnings.join("; "),
            "config reloaded"
        );
        self.queue.outages.probe_all();
        self.queue.reconsider();
        tokio::spawn(Arc::clone(&self.engine_upkeep).prepare_images());
        Ok(reloaded)
    }

    /// Refuses a file that would take its profile from a queued run.
    fn load(&self) -> Result<Config> {
        let old = self.config.get();
        let new = self.file.load()?;
        let mut details = Vec::new();
        for (id, profile) in self.queue.waiting() {
            if old.profile(profile.as_str()).is_ok() && new.profile(profile.as_str()).is_err() {
                details.push(format!("session {id} of profile {profile}"));
            }
        }
        if details.is_empty() {
            return Ok(new);
        }
        let message = "the config no longer has the profile of these queued runs; wait for them, \
                       or end them with agentd stop:";
        Err(ConfigError { message: message.into(), details }.into())
    }
}

fn log_refusal(error: &anyhow::Error) {
    let problems = error.downcast_ref::<ConfigError>().map(|error| error.details.join("; "));
    tracing::error!(
        event = "config.not_reloaded", cause = %error, problems, "the old config stays in force"
    );
}
