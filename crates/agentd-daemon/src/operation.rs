//! Reloading the config, and holding schedules and webhooks.

use std::sync::Arc;

use agentd_config::{Config, ConfigError};
use agentd_core::names::ProfileName;
use agentd_protocol::api::{Paused, Reloaded};
use anyhow::Result;

use super::intake::Refusal;
use super::{Daemon, credentials};

impl Daemon {
    /// A bad file changes nothing.
    pub(super) fn reload(self: &Arc<Self>) -> Result<Reloaded> {
        let mut config = self.load_config().inspect_err(|error| {
            let problems =
                error.downcast_ref::<ConfigError>().map(|failure| failure.details.join("; "));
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

    /// Refuses a file that would take its profile from a queued run.
    fn load_config(&self) -> Result<Config> {
        let (old, new) = (self.config(), self.file.load()?);
        let mut details = Vec::new();
        for (id, profile) in self.board.queue() {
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

    pub(super) fn is_paused(&self, profile: &ProfileName) -> bool {
        self.pauses.holds(profile)
    }

    pub(super) async fn set_paused(
        &self,
        profile: Option<&str>,
        holds: bool,
    ) -> Result<Paused, Refusal> {
        let config = self.config();
        let name = profile
            .map(|name| config.profile(name).map(|profile| profile.name.clone()))
            .transpose()
            .map_err(Refusal::Unknown)?;
        let change = |paused: &mut Paused| match (name, holds) {
            (None, true) => paused.all = true,
            (None, false) => *paused = Paused::default(),
            (Some(name), true) => paused.profiles.extend([name]),
            (Some(name), false) => {
                if std::mem::take(&mut paused.all) {
                    paused
                        .profiles
                        .extend(config.profiles.iter().map(|profile| profile.name.clone()));
                }
                paused.profiles.remove(&name);
            }
        };
        Ok(self.pauses.change(change).await?)
    }
}
