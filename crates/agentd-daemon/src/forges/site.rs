//! What the files of this folder work with.

use std::sync::Arc;

use agentd_config::Profile;
use agentd_core::admission::QUEUE_LIMIT;
use agentd_core::forge::Settings;
use agentd_forge::Forge;
use agentd_git::Cache;
use anyhow::{Context, Result};

use crate::credentials;
use crate::forge_clients::{ForgeClient, ForgeClients};
use crate::live::Presenter;
use crate::notify::Notifier;
use crate::publish::Publisher;
use crate::queue::Intake;
use crate::store::pauses::Pauses;
use crate::store::state_dir::StateDir;
use crate::tasks::{Closer, FollowUps};

pub struct ForgeParts {
    pub state: StateDir,
    pub pauses: Arc<Pauses>,
    pub cache: Arc<Cache>,
    pub clients: Arc<ForgeClients>,
    pub presenter: Arc<Presenter>,
    pub notifier: Arc<Notifier>,
    pub publisher: Arc<Publisher>,
    pub intake: Arc<Intake>,
    pub follow_ups: FollowUps,
    pub closer: Closer,
}

/// One profile's repository on its forge, as the config has it for one round of work.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub parts: &'a ForgeParts,
    pub profile: &'a Profile,
    pub settings: &'a Settings,
    pub client: &'a ForgeClient,
}

impl<'a> Site<'a> {
    pub fn forge(self) -> &'a dyn Forge {
        &*self.client.forge
    }

    pub fn may_start(self) -> bool {
        !self.parts.pauses.holds(&self.profile.name)
            && self.parts.intake.queue.length() < QUEUE_LIMIT
    }

    /// The paths in which each branch conflicts with `base`. git is asked, because a forge's own
    /// answer may be out of date, and Gitea's is "no" for every draft.
    pub async fn conflicts(self, branches: &[&str], base: &str) -> Result<Vec<Vec<String>>> {
        let repo = self.profile.repo.as_ref().context("the profile has no repo")?;
        let remote = credentials::remote(self.profile, repo)?;
        self.parts.cache.lease(&self.profile.name, remote)?.conflicts_of(branches, base).await
    }
}
