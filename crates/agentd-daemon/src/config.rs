//! The config that is in force.

use std::sync::Arc;

use agentd_config::Config;
use tokio::sync::watch;

/// A reload replaces it. A session keeps the one that it started with.
#[derive(Clone)]
pub struct CurrentConfig(watch::Sender<Arc<Config>>);

impl CurrentConfig {
    pub fn new(config: Config) -> Self {
        Self(watch::Sender::new(Arc::new(config)))
    }

    pub fn get(&self) -> Arc<Config> {
        Arc::clone(&self.0.borrow())
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Config>> {
        self.0.subscribe()
    }

    pub fn replace(&self, config: Config) {
        self.0.send_replace(Arc::new(config));
    }
}
