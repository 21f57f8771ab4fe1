//! One mirror and one spare checkout for each profile and address.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use agentd_core::names::{GitRef, ProfileName};
use agentd_core::text::short_digest;
use agentd_host::{blocking, file, tree};
use anyhow::{Context, Result};
use tokio::sync::{Mutex, RwLock};
use uuid::Uuid;

use crate::extras;
use crate::mirror::Mirror;
use crate::refs::{Choice, Target};
use crate::remote::Remote;
use crate::workspace::{Origin, Workspace};

const MOST_BYTES: u64 = 20 << 30;
const MOST_ENTRIES: usize = 1000;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 86_400);

pub struct Cache {
    root: PathBuf,
    /// A spare is not synced to disk, so one from before a reboot cannot be trusted.
    spare_name: String,
    in_use: std::sync::Mutex<HashMap<PathBuf, Weak<Entry>>>,
}

struct Entry {
    folder: PathBuf,
    mirror: RwLock<Mirror>,
    /// Locked while the spare is made or taken.
    spare: Mutex<PathBuf>,
    leases: AtomicUsize,
}

/// One run's use of the cache.
pub struct Lease {
    entry: Arc<Entry>,
    profile: ProfileName,
    remote: Remote,
}

impl Cache {
    pub fn open(root: PathBuf) -> Result<Self> {
        file::create_private_folder(&root)?;
        let boot = fs::read("/proc/sys/kernel/random/boot_id")?;
        Ok(Self {
            root,
            spare_name: format!("spare-{}", short_digest(&boot)),
            in_use: Default::default(),
        })
    }

    pub fn lease(&self, profile: &ProfileName, remote: Remote) -> Result<Lease> {
        let folder =
            self.root.join(format!("{profile}-{}", short_digest(remote.url.as_str().as_bytes())));
        let mut in_use = self.in_use.lock().unwrap();
        in_use.retain(|_, entry| entry.strong_count() > 0);
        file::create_private_folder(&folder)?;
        File::open(&folder)?.set_modified(SystemTime::now())?;
        let entry = in_use.get(&folder).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(Entry {
                mirror: RwLock::new(Mirror(folder.join("mirror"))),
                spare: Mutex::new(folder.join(&self.spare_name)),
                folder: folder.clone(),
                leases: AtomicUsize::new(0),
            })
        });
        in_use.insert(folder, Arc::downgrade(&entry));
        entry.leases.fetch_add(1, Ordering::Relaxed);
        Ok(Lease { entry, profile: profile.clone(), remote })
    }

    /// Moves what is over the bounds, or left from an interrupted daemon, into the folder `trash`.
    pub fn trim(&self, trash: &Path) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.root)? {
            let entry = entry?;
            entries.push((entry.metadata()?.modified()?, entry.path()));
        }
        entries.sort_by(|a, b| b.cmp(a));
        let mut bytes = 0;
        for (rank, (used, folder)) in entries.into_iter().enumerate() {
            bytes += tree::size(&folder).unwrap_or(0);
            let is_over = rank >= MOST_ENTRIES
                || (rank > 0 && bytes > MOST_BYTES)
                || used.elapsed().is_ok_and(|age| age > LONGEST_UNUSED);
            let in_use = self.in_use.lock().unwrap();
            if in_use.get(&folder).is_some_and(|entry| entry.strong_count() > 0) {
                continue;
            }
            let parts = fs::read_dir(&folder)?.flatten().map(|part| part.path());
            let stale =
                parts.filter(|part| !part.ends_with("mirror") && !part.ends_with(&self.spare_name));
            for unwanted in if is_over { vec![folder] } else { stale.collect() } {
                fs::rename(unwanted, trash.join(Uuid::new_v4().to_string()))?;
            }
        }
        Ok(())
    }
}

impl Lease {
    /// Gives `workspace` its folders at once, so that a container can mount them while
    /// [`Self::check_out`] runs. They are the spare's, if there is one.
    pub async fn claim(&self, workspace: &Workspace) -> Result<()> {
        let spare = self.entry.spare.lock().await;
        fs::rename(&*spare, &workspace.0)
            .or_else(|_| workspace.create())
            .context("cannot create the clone's folder")
    }

    /// Whether the repository has been fetched before.
    pub fn is_warm(&self) -> bool {
        self.entry.folder.join("mirror").exists()
    }

    /// Asks the remote which commit `wanted` is now.
    pub async fn resolve(&self, wanted: Option<&GitRef>) -> Result<Target> {
        Ok(self.origin(wanted).await?.target)
    }

    /// Makes the claimed workspace a fresh clone for `owner`, then makes the next spare.
    /// `branch` names the local branch for a `wanted` that is a commit id.
    pub async fn check_out(
        self,
        workspace: &Workspace,
        wanted: Option<&GitRef>,
        branch: Option<&str>,
        owner: Option<(u32, u32)>,
    ) -> Result<Target> {
        let mut is_last_try = false;
        let description = loop {
            let mut origin = self.origin(wanted).await?;
            origin.target.branch = branch.map(str::to_owned).or(origin.target.branch);
            let brought_up = workspace.bring_up(&*self.entry.mirror.read().await, &origin).await;
            match brought_up {
                // git cannot read the mirror's objects, so fetch them again.
                Err(error) if !is_last_try && error.to_string().starts_with("git") => {
                    self.entry.mirror.write().await.discard().await?;
                    is_last_try = true;
                }
                result => break result?,
            }
        };
        if extras::fetch(workspace, &description, &self.remote).await? || owner.is_some() {
            workspace.restamp(owner).await?;
        }
        let target = description.origin.target.clone();
        // In a burst of runs, a spare would only compete with the checkouts of the others.
        if self.entry.leases.load(Ordering::Relaxed) == 1 {
            tokio::spawn(Arc::clone(&self.entry).make_spare(description.origin));
        }
        Ok(target)
    }

    /// Pushes `commit` out of `bundle` to the new `branch`. `base` is what the bundle builds on.
    pub async fn publish(
        &self,
        bundle: &Path,
        base: Option<&GitRef>,
        commit: &str,
        branch: &str,
    ) -> Result<()> {
        self.origin(base).await?;
        let scratch = self.entry.folder.join(format!("draft-{}", Uuid::new_v4()));
        let pushed = self
            .entry
            .mirror
            .read()
            .await
            .push(&self.remote, &scratch, bundle, commit, branch)
            .await;
        let _ = blocking(move || tree::remove(&scratch)).await;
        pushed
    }

    async fn origin(&self, wanted: Option<&GitRef>) -> Result<Origin> {
        let advertised = self.remote.ask().await?;
        advertised.choose(wanted)?;
        let mirror = &self.entry.mirror;
        let known = mirror.read().await.refs();
        let mut refs = advertised.clone();
        if !known.is_some_and(|known| known.same_history(&advertised)) {
            let mirror = mirror.write().await;
            mirror.update(&self.remote, &advertised).await?;
            // The remote may have moved again since it was asked.
            refs.ids = mirror.refs().context("the mirror lost its refs")?.ids;
            refs.ids.extend(advertised.ids.get("HEAD").map(|id| ("HEAD".into(), id.clone())));
        }
        let target = match refs.choose(wanted)? {
            Choice::Found(target) => target,
            Choice::Other(name) => Target {
                commit: Some(mirror.write().await.find(&self.remote, &name).await?),
                branch: None,
            },
        };
        Ok(Origin { profile: self.profile.clone(), url: self.remote.url.clone(), refs, target })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.entry.leases.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Entry {
    async fn make_spare(self: Arc<Self>, origin: Origin) {
        let spare = self.spare.lock().await;
        if spare.exists() {
            return;
        }
        let draft = Workspace(self.folder.join(format!("draft-{}", Uuid::new_v4())));
        let made = async {
            draft.create()?;
            draft.bring_up(&*self.mirror.read().await, &origin).await?;
            anyhow::Ok(fs::rename(&draft.0, &*spare)?)
        };
        if let Err(error) = made.await {
            tracing::warn!(
                event = "git.no_spare", profile = %origin.profile, cause = format!("{error:#}"),
                "the next run will make its own checkout"
            );
            let _ = blocking(move || tree::remove(&draft.0)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_takes_the_unused_and_the_half_made_but_nothing_in_use() {
        let scratch = tempfile::tempdir().unwrap();
        let cache = Cache::open(scratch.path().join("cache")).unwrap();
        let lease = |name: &str| {
            let remote = Remote { url: "/srv/a".to_owned().try_into().unwrap(), token: None };
            let lease = cache.lease(&name.parse().unwrap(), remote).unwrap();
            for part in ["mirror", "draft-1", "spare-of-another-boot"] {
                fs::create_dir(lease.entry.folder.join(part)).unwrap();
            }
            (lease.entry.folder.clone(), lease)
        };
        let ((old, _), (recent, _), (busy, _held)) = (lease("old"), lease("recent"), lease("busy"));
        for folder in [&old, &busy] {
            File::open(folder)
                .unwrap()
                .set_modified(SystemTime::now() - LONGEST_UNUSED * 2)
                .unwrap();
        }
        cache.trim(scratch.path()).unwrap();
        let parts = |folder: &Path| fs::read_dir(folder).map(Iterator::count).ok();
        assert_eq!([parts(&old), parts(&recent), parts(&busy)], [None, Some(1), Some(3)]);
    }
}
