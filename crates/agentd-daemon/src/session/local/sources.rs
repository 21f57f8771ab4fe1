//! Reads a running session's brokered credentials again, when the gateway asks.

use std::sync::{Arc, Mutex};

use agentd_config::{Config, Credential};
use agentd_core::names::{ProfileName, VariableName};
use agentd_core::network::Access;
use agentd_core::secret::NamedSecret;
use agentd_gateway::Sources;
use anyhow::{Result, bail};
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tracing::Span;

use crate::config::CurrentConfig;
use crate::credentials;
use crate::session::ports::Owner;

pub struct KeySources {
    span: Span,
    profile: ProfileName,
    access: Access,
    /// Serves for a credential that a reload has taken away, since a reload ends no session.
    first_config: Arc<Config>,
    config: Mutex<watch::Receiver<Arc<Config>>>,
}

impl KeySources {
    pub fn new(owner: Owner<'_>, current: &CurrentConfig) -> Self {
        Self {
            span: Span::current(),
            profile: owner.summary.profile.clone(),
            access: owner.summary.network.clone(),
            first_config: Arc::clone(owner.config),
            config: Mutex::new(current.subscribe()),
        }
    }

    async fn try_read(&self, name: &VariableName) -> Result<NamedSecret> {
        let current = Arc::clone(&self.config.lock().unwrap().borrow());
        for config in [&current, &self.first_config] {
            if let Some(credential) = self.find(name, config) {
                return credentials::read(credential, &config.folder).await;
            }
        }
        bail!("the profile no longer has {name} for this session's hosts; restore it, and reload")
    }

    /// The session keeps its hosts. A value that is now meant for others must not go to them.
    fn find<'a>(&self, name: &VariableName, config: &'a Config) -> Option<&'a Credential> {
        let profile = config.profile(self.profile.as_str()).ok()?;
        let credential = profile.credentials.iter().find(|credential| credential.name == *name)?;
        let hosts = self.access.brokered.get(name)?;
        hosts.iter().all(|host| credential.hosts.contains(host)).then_some(credential)
    }
}

impl Sources for KeySources {
    fn read<'a>(&'a self, name: &'a VariableName) -> BoxFuture<'a, Option<NamedSecret>> {
        Box::pin(async move {
            let log = |error: anyhow::Error| {
                tracing::warn!(
                    parent: &self.span, event = "gateway.credential_unreadable",
                    credential = %name, cause = format!("{error:#}"),
                    "a brokered credential could not be read again"
                );
            };
            self.try_read(name).await.map_err(log).ok()
        })
    }

    fn were_reloaded(&self) -> bool {
        self.config.lock().unwrap().borrow_and_update().has_changed()
    }
}
