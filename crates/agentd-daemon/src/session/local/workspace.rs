//! A session's folders on this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::{Config, ConfigFile, Profile, Protected};
use agentd_core::container;
use agentd_core::names::SessionId;
use agentd_core::outcome::Ending;
use agentd_core::report::Step;
use agentd_core::summary::{KeptCheckout, Summary};
use agentd_engine::{Folders, Volume, VolumeMount};
use agentd_git::{Cache, Lease, SpareOrder};
use agentd_host::blocking;
use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;

use super::checkout::CheckOut;
use super::files::SessionFiles;
use super::inheritance;
use super::saving::Save;
use crate::credentials;
use crate::live::{InheritedSecrets, Live};
use crate::session::ports::{Owner, SavedWork, Secrets, StartingPoint, Workspace};
use crate::store::ledger::Ledger;
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

/// What the workspaces of all sessions share.
pub struct Workspaces {
    pub state: StateDir,
    pub records: Arc<Records>,
    pub ledger: Ledger,
    pub cache: Arc<Cache>,
    pub folders: Folders,
    pub mount_check: MountCheck,
}

/// Keeps a profile from mounting what no session may see.
pub struct MountCheck {
    pub file: ConfigFile,
    /// As at start-up, because the paths in use stay those even if a reload names others.
    pub protected: Protected,
}

impl MountCheck {
    /// Checked again for each session, because a link may have changed since the config was read.
    fn real_path(&self, source: &Path, config: &Config) -> Result<PathBuf> {
        let host = self.file.host();
        let checked = self.protected.check(source, &host);
        let checked = checked.and_then(|_| config.protected.check(source, &host));
        checked.map_err(|problem| anyhow!("cannot mount {}: {problem}", source.display()))
    }
}

pub struct LocalWorkspace {
    id: SessionId,
    shared: Arc<Workspaces>,
    files: SessionFiles,
    config: Arc<Config>,
    live: Arc<Live>,
    /// From `claim` until `fill`.
    lease: Option<Lease>,
    /// The next session's spare checkout is made when this is dropped, if not before.
    _spare_order: Option<SpareOrder>,
}

impl LocalWorkspace {
    pub fn new(shared: Arc<Workspaces>, files: SessionFiles, owner: Owner<'_>) -> Self {
        let id = owner.summary.session_id;
        for (volume, folder) in [
            (Volume::Clone, files.folder.workspace().repo()),
            (Volume::Runa, files.record.runa()),
            (Volume::Input, files.record.input()),
            (Volume::Link, files.folder.link()),
        ] {
            shared.folders.insert(id, volume, folder);
        }
        let (config, live) = (Arc::clone(owner.config), Arc::clone(owner.live));
        Self { id, shared, files, config, live, lease: None, _spare_order: None }
    }

    fn mounts(&self, profile: &Profile) -> Result<Vec<VolumeMount>> {
        let mount = |volume, target, read_only| VolumeMount { volume, target, read_only };
        let mut mounts = vec![
            mount(Volume::Clone, container::repo(&profile.name), false),
            mount(Volume::Runa, container::runa(&profile.name), false),
            mount(Volume::Input, container::INPUT.into(), true),
            mount(Volume::Link, container::LINK.into(), false),
        ];
        if let Some(source) = &profile.methodology_dir {
            self.share(Volume::Methodology, source)?;
            mounts.push(mount(Volume::Methodology, container::METHODOLOGY.into(), true));
        }
        for (index, own) in profile.mounts.iter().enumerate() {
            self.share(Volume::Mount(index), &own.source)?;
            mounts.push(mount(Volume::Mount(index), own.target.clone(), own.read_only));
        }
        Ok(mounts)
    }

    fn saver<'a>(&'a self, summary: &'a Summary) -> Save<'a> {
        let Workspaces { state, records, ledger, .. } = &*self.shared;
        Save { summary, files: &self.files, state, records, ledger, config: &self.config }
    }

    fn share(&self, volume: Volume, source: &Path) -> Result<()> {
        let real_path = self.shared.mount_check.real_path(source, &self.config)?;
        self.shared.folders.insert(self.id, volume, real_path);
        Ok(())
    }

    async fn methodology_digest(&self) -> Result<Option<String>> {
        let Some(folder) = self.shared.folders.get(self.id, Volume::Methodology) else {
            return Ok(None);
        };
        let digest = blocking(move || agentd_audit::methodology_digest(&folder)).await;
        Ok(Some(digest.context("cannot read the methodology")?))
    }
}

impl Drop for LocalWorkspace {
    fn drop(&mut self) {
        self.shared.folders.forget(self.id);
    }
}

#[async_trait]
impl Workspace for LocalWorkspace {
    async fn reset(&mut self) -> Result<()> {
        let SessionFiles { folder, record, .. } = &self.files;
        self.lease = None;
        // Each attempt makes this first.
        if folder.link().exists() {
            self.shared.state.discard(&folder.work())?;
            if record.is_open() {
                self.files.empty_runa().await?;
            }
            self.shared.state.discard(&folder.link())?;
        }
        fs::create_dir_all(folder.link()).context("cannot write to the state folder")
    }

    async fn claim(&mut self, summary: &Summary, profile: &Profile) -> Result<Vec<VolumeMount>> {
        let remote = credentials::remote(profile, &summary.repo_url)?;
        let lease = self.shared.cache.lease(&profile.name, remote)?;
        lease.claim(&self.files.folder.workspace()).await?;
        self.lease = Some(lease);
        self.mounts(profile)
    }

    async fn fill(
        &mut self,
        summary: &Summary,
        profile: &Profile,
        file_owner: Option<(u32, u32)>,
    ) -> Result<StartingPoint> {
        let lease = self.lease.take().context("the workspace has not been claimed")?;
        let check_out = CheckOut {
            summary,
            profile,
            file_owner,
            files: &self.files,
            state: &self.shared.state,
            records: &self.shared.records,
            ledger: &self.shared.ledger,
            config: &self.config,
            live: &self.live,
        };
        // Both to their end: a checkout's threads would go on writing into the next attempt.
        let (checked_out, methodology_digest) =
            tokio::join!(check_out.run(lease), self.methodology_digest());
        let (start, spare_order) = checked_out?;
        let methodology_digest = methodology_digest?;

        self._spare_order = Some(spare_order);

        if profile.precheck.is_some() {
            self.saver(summary).reach_boundary(Step::Precheck).await?;
        }
        Ok(StartingPoint { methodology_digest, ..start })
    }

    async fn reach_boundary(&self, summary: &Summary, next: Step) -> Result<()> {
        self.saver(summary).reach_boundary(next).await
    }

    async fn inherited_secrets(&self, summary: &Summary) -> Result<InheritedSecrets> {
        let Workspaces { records, ledger, .. } = &*self.shared;
        inheritance::secrets(summary, records, ledger, &self.config).await
    }

    async fn save(
        &self,
        summary: &Summary,
        ending: Ending,
        secrets: &Secrets,
    ) -> Result<SavedWork> {
        self.saver(summary).run(ending, secrets).await
    }

    fn keep(&self, kept: &KeptCheckout) -> Result<()> {
        let clone = self.files.folder.workspace().repo();
        // An earlier try may have moved it.
        if clone.exists() {
            if let Some(parent) = Path::new(&kept.path).parent() {
                fs::create_dir_all(parent)?;
            }
            fs::rename(clone, &kept.path)?;
        }
        Ok(())
    }
}
