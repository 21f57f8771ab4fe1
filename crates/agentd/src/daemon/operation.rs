//! Reloading the config, and holding schedules and webhooks.

use std::sync::Arc;

use agentd_core::api::{Paused, Reloaded};
use agentd_core::names::ProfileName;
use anyhow::{Context, Result};

use super::intake::Refusal;
use super::state_dir::StateDir;
use super::{Daemon, credentials};
use crate::failure::Failure;

/// If the file cannot be understood, holding everything is the safe guess.
pub fn recall_paused(state: &StateDir) -> Paused {
    let everything = Paused { all: true, ..Paused::default() };
    std::fs::read(state.paused()).map_or_else(
        |_| Paused::default(),
        |json| serde_json::from_slice(&json).unwrap_or(everything),
    )
}

impl Daemon {
    /// A bad file changes nothing.
    pub(super) fn reload(self: &Arc<Self>) -> Result<Reloaded> {
        let mut config = self.file.load().inspect_err(|error| {
            let problems =
                error.downcast_ref::<Failure>().map(|failure| failure.details.join("; "));
            tracing::error!(
                event = "config.not_reloaded", cause = %error, problems,
                "the old config stays in force"
            );
        })?;
        let needs_restart;
        (config.daemon, needs_restart) = self.config().daemon.reloaded(&config.daemon);
        let reloaded = Reloaded {
            profiles: config.profiles.len(),
            needs_restart: needs_restart.iter().map(ToString::to_string).collect(),
            warnings: credentials::problems(&config),
        };
        self.config.send_replace(Arc::new(config));
        tracing::info!(
            event = "config.reloaded",
            profiles = reloaded.profiles,
            needs_restart = needs_restart.join(", "),
            warnings = reloaded.warnings.join("; "),
            "config reloaded"
        );
        self.reconsider_queue();
        let daemon = Arc::clone(self);
        tokio::spawn(async move { daemon.prepare_images().await });
        Ok(reloaded)
    }

    pub(super) fn is_paused(&self, profile: &ProfileName) -> bool {
        let paused = self.paused.lock().unwrap();
        paused.all || paused.profiles.contains(profile)
    }

    pub(super) fn set_paused(&self, profile: Option<&str>, holds: bool) -> Result<Paused, Refusal> {
        let config = self.config();
        let name = profile
            .map(|name| config.profile(name).map(|profile| profile.name.clone()))
            .transpose()
            .map_err(Refusal::Unknown)?;
        let mut current = self.paused.lock().unwrap();
        let mut paused = current.clone();
        match (name, holds) {
            (None, true) => paused.all = true,
            (None, false) => paused = Paused::default(),
            (Some(name), true) => paused.profiles.extend([name]),
            (Some(name), false) => {
                if std::mem::take(&mut paused.all) {
                    paused
                        .profiles
                        .extend(config.profiles.iter().map(|profile| profile.name.clone()));
                }
                paused.profiles.remove(&name);
            }
        }
        let json = serde_json::to_vec(&paused).context("the state is plain data")?;
        agentd_host::file::replace_durably(&self.state.paused(), 0o600, &json)
            .context("cannot write to the state folder")?;
        current.clone_from(&paused);
        Ok(paused)
    }
}
