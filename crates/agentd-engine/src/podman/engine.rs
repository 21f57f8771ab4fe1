//! Podman as an [`Engine`], and what only the commands on this machine ask of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::Config;
use agentd_core::container::{Image, Resources};
use agentd_core::names::{ImageName, ProfileName, SessionId};
use async_trait::async_trait;

use super::api::{Api, container_name, session_of};
use super::container::PodmanContainer;
use super::doctor::{self, Finding};
use super::errors::classify;
use super::guest::Guest;
use super::ids;
use super::images::Images;
use super::settings::Settings;
use crate::engine::{Container, Engine, Progress};
use crate::error::Result;
use crate::folders::Folders;

pub struct Podman {
    api: Arc<Api>,
    images: Arc<Images>,
    folders: Folders,
}

impl Podman {
    /// Connects on first use. `sessions` has a private folder for each session, named by its id.
    pub fn new(config: &Config, guest: Guest, sessions: PathBuf, folders: Folders) -> Self {
        let api = Arc::new(Api::new(Settings::new(config, guest, sessions)));
        Self { images: Arc::new(Images::new(Arc::clone(&api))), api, folders }
    }

    /// For a command that starts no container.
    pub fn for_command(config: &Config) -> Self {
        Self::new(config, Guest::default(), PathBuf::new(), Folders::default())
    }

    pub async fn has_image(&self, name: &ImageName) -> anyhow::Result<bool> {
        Ok(self.images.inspect(name).await?.is_some())
    }

    /// Builds an image from a tar archive with a `Containerfile` at its top.
    pub async fn build_image(&self, name: &ImageName, context: Vec<u8>) -> anyhow::Result<()> {
        self.images.build(name, context).await
    }

    pub async fn remove_image(&self, name: &ImageName) -> anyhow::Result<()> {
        self.images.remove(name).await
    }

    /// `limits` are those of every profile.
    pub async fn examine(&self, limits: &[Resources]) -> Vec<Finding> {
        doctor::findings(self.api.info().await, limits)
    }

    /// Where images and containers are kept. It is known once a container has been launched.
    pub fn store_folder(&self) -> Option<&Path> {
        Some(&self.api.known_info()?.store.graph_root)
    }

    /// How much of the store the session has taken, by writing outside its volumes.
    pub async fn bytes_written(&self, id: SessionId) -> anyhow::Result<u64> {
        self.api.bytes_written(&container_name(id)).await
    }

    /// Containers that are no session's are probes of an earlier daemon, and are removed.
    async fn sweep_and_list(&self) -> anyhow::Result<Vec<SessionId>> {
        let _no_probe = self.images.hold_probes().await;
        let mut sessions = Vec::new();
        for name in self.api.own_containers().await? {
            match session_of(&name) {
                Some(id) => sessions.push(id),
                None => self.api.remove(&name).await?,
            }
        }
        Ok(sessions)
    }
}

#[async_trait]
impl Engine for Podman {
    async fn prepare_image(
        &self,
        name: &ImageName,
        user: &ProfileName,
        progress: Progress,
    ) -> Result<Image> {
        let preparing = self.images.prepare(name, user, progress);
        async { preparing.await? }.await.map_err(classify)
    }

    async fn likely_image(
        &self,
        name: &ImageName,
        user: &ProfileName,
        progress: Progress,
    ) -> Result<Image> {
        match self.images.remembered(name, user) {
            Some(image) => Ok(image),
            None => self.prepare_image(name, user, progress).await,
        }
    }

    async fn check_limits(&self, limits: &Resources) -> Result<()> {
        self.api.check_enforceable(limits).await.map_err(classify)
    }

    fn file_owner(&self) -> Result<Option<(u32, u32)>> {
        ids::owner_of_files().map_err(classify)
    }

    fn container(&self, id: SessionId) -> Box<dyn Container> {
        let (api, images) = (Arc::clone(&self.api), Arc::clone(&self.images));
        Box::new(PodmanContainer::new(id, api, images, self.folders.clone()))
    }

    async fn list(&self) -> Result<Vec<SessionId>> {
        self.sweep_and_list().await.map_err(classify)
    }

    async fn shut_down(&self) {
        // Never given back, so that no new probe starts.
        std::mem::forget(self.images.hold_probes().await);
        self.api.client.shut_down().await;
    }
}
