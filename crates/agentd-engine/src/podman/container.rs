//! One session's container.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::container::Image;
use agentd_core::names::SessionId;
use agentd_core::network::Relays;
use agentd_core::secret::NamedSecret;
use agentd_host::tree;
use anyhow::{Context, anyhow};
use async_trait::async_trait;
use futures_util::future::OptionFuture;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::api::{Api, container_name};
use super::errors::classify;
use super::images::Images;
use super::mounts::{self, Bind};
use super::sockets::{self, InitSockets};
use super::{escrow, ids, spec};
use crate::engine::{Container, Finish, Incoming, Progress};
use crate::error::{Error, Result};
use crate::folders::Folders;
use crate::link::Link;
use crate::plan::{Plan, Volume};

const INIT_TIME_LIMIT: Duration = Duration::from_secs(60);

/// For a question whose answer only improves a result.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct PodmanContainer {
    id: SessionId,
    api: Arc<Api>,
    images: Arc<Images>,
    folders: Folders,
    sockets: InitSockets,
    state: State,
    /// From `ensure` until the first `attach`.
    starting: Option<Starting>,
}

enum State {
    MayExist,
    /// A request that was sent cannot be taken back, so a removal waits for its answer.
    Launching(JoinHandle<()>),
    Leaving(JoinHandle<anyhow::Result<()>>),
    Removed,
}

struct Starting {
    launched: oneshot::Receiver<anyhow::Result<()>>,
    binds: Vec<Bind>,
    link_folder: PathBuf,
    image: Image,
    /// What the image's name stands for now.
    current_image: JoinHandle<anyhow::Result<Image>>,
}

impl PodmanContainer {
    pub fn new(id: SessionId, api: Arc<Api>, images: Arc<Images>, folders: Folders) -> Self {
        let sockets = InitSockets { folder: api.settings.sessions.join(id.to_string()) };
        Self { id, api, images, folders, sockets, state: State::MayExist, starting: None }
    }

    fn folder(&self, volume: Volume) -> anyhow::Result<PathBuf> {
        let folder = self.folders.get(self.id, volume);
        folder.with_context(|| format!("the volume {volume:?} has no folder"))
    }

    async fn launch(&mut self, plan: Plan, progress: Progress) -> anyhow::Result<()> {
        let mut binds = Vec::new();
        for mount in &plan.mounts {
            binds.push(Bind::of(mount, self.folder(mount.volume)?));
        }
        mounts::open(&binds).await?;
        let link_folder = self.folder(Volume::Link)?;
        if let Some((uid, gid)) = ids::owner_of_files()? {
            tree::chown(&link_folder, uid, gid)?;
        }

        let spec = spec::session(&container_name(self.id), &plan, &binds, &self.api.settings)?;
        let api = Arc::clone(&self.api);
        let (done, launched) = oneshot::channel();
        self.state = State::Launching(tokio::spawn(async move {
            let _ = done.send(api.launch(spec).await);
        }));

        // Asking Podman takes milliseconds, so its last answer serves until the new one is in.
        let current_image = self.images.prepare(&plan.image_name, &plan.image.user.name, progress);
        self.starting =
            Some(Starting { launched, binds, link_folder, image: plan.image, current_image });

        // The container takes longest, so its request goes out before the caller's own work.
        sleep(Duration::from_millis(1)).await;
        Ok(())
    }

    async fn attach_first(&self, mut starting: Starting) -> Result<Link> {
        let link = self.reach_new_init(&mut starting).await;

        // An image that is gone or has changed also explains a failure of the above.
        let current_image = async { starting.current_image.await? };
        if current_image.await.map_err(classify)? != starting.image {
            return Err(Error::Transient(anyhow!("the image changed during the set-up")));
        }
        link.map_err(classify)
    }

    async fn reach_new_init(&self, starting: &mut Starting) -> anyhow::Result<Link> {
        // Init listens a few milliseconds before Podman says that it has started.
        tokio::select! {
            launched = &mut starting.launched => launched??,
            true = sockets::appears_soon(&starting.link_folder) => {}
        }
        let (link, pid) = tokio::select! {
            taken = self.sockets.take_over(&starting.link_folder) => {
                taken.context("cannot reach the container's init")?
            }
            fate = self.early_death() => anyhow::bail!(
                "init did not start: {fate}; check that the state folder is not mounted noexec"
            ),
        };
        mounts::finish(&starting.binds, pid).await?;
        Ok(link)
    }

    /// Returns once the container has stopped, or has had its time to start.
    async fn early_death(&self) -> String {
        let began = Instant::now();
        while began.elapsed() < INIT_TIME_LIMIT {
            sleep(Duration::from_secs(1)).await;
            if let Some(fate) = self.fate().await {
                return fate;
            }
        }
        "it did not answer".to_owned()
    }

    async fn fate(&self) -> Option<String> {
        timeout(PATIENCE, self.api.fate(&container_name(self.id))).await.ok()?.ok()?
    }

    /// [`Self::finish_removal`] gives the result.
    fn begin_removal(&mut self) {
        let launch = match std::mem::replace(&mut self.state, State::Removed) {
            State::Launching(launch) => Some(launch),
            State::MayExist => None,
            settled => return self.state = settled,
        };
        let api = Arc::clone(&self.api);
        let sockets = self.sockets.clone();
        let name = container_name(self.id);
        self.state = State::Leaving(tokio::spawn(async move {
            OptionFuture::from(launch).await;
            sockets.release().await;
            api.remove(&name).await
        }));
    }

    async fn finish_removal(&mut self) -> anyhow::Result<()> {
        self.begin_removal();
        if let State::Leaving(removal) = &mut self.state {
            let removed = removal.await;
            self.state = State::MayExist;
            removed??;
        }
        self.state = State::Removed;
        Ok(())
    }
}

#[async_trait]
impl Container for PodmanContainer {
    async fn ensure(&mut self, plan: Plan, progress: Progress) -> Result<()> {
        if matches!(self.state, State::Launching(_)) {
            return Ok(());
        }
        self.launch(plan, progress).await.map_err(classify)
    }

    async fn attach(&mut self) -> Result<Link> {
        if let Some(starting) = self.starting.take() {
            return self.attach_first(starting).await;
        }
        // Init is the container's first process, and listens for as long as it lives.
        match self.sockets.connect().await? {
            Some(link) => Ok(link),
            None => Err(Error::Gone { fate: self.fate().await }),
        }
    }

    async fn listen(&mut self, relays: Option<Relays>) -> Result<Incoming> {
        let incoming = self.sockets.listen(relays).await;
        incoming.context("cannot connect to the container's sockets").map_err(classify)
    }

    async fn deliver(&mut self) -> Result<()> {
        Ok(())
    }

    async fn credentials(&mut self) -> Option<Vec<NamedSecret>> {
        if let Some(deposited) = escrow::read(self.id) {
            return Some(deposited);
        }
        let link = timeout(PATIENCE, self.sockets.connect()).await.ok()?.ok()??;
        Some(link.credentials.unwrap_or_default())
    }

    async fn retrieve(&mut self, finish: Finish<'_>) -> Result<()> {
        let can_do_without_init =
            finish.credentials.is_some_and(|values| escrow::deposit(self.id, values));
        if !finish.is_quiet {
            return self.finish_removal().await.map_err(classify);
        }
        // It takes longer than the save and the sums together.
        if can_do_without_init {
            self.begin_removal();
        }
        Ok(())
    }

    async fn remove(&mut self) -> Result<()> {
        escrow::clear(self.id);
        self.finish_removal().await.map_err(classify)
    }
}
