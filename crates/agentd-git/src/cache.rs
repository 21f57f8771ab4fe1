//! A mirror and spare checkouts for each profile and address.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use agentd_core::names::{GitRef, ProfileName};
use agentd_core::text::short_digest;
use agentd_host::{blocking, file, tree};
use anyhow::{Context, Result};
use tokio::sync::{Mutex, RwLock, oneshot};
use uuid::Uuid;

use crate::extras;
use crate::mirror::Mirror;
use crate::refs::{Choice, Refs, Target};
use crate::remote::Remote;
use crate::spares::Spares;
use crate::workspace::{Origin, Workspace};

const MOST_BYTES: u64 = 20 << 30;
const MOST_ENTRIES: usize = 1000;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 86_400);

/// How long a session has the machine to itself before the next one's spare is made.
const HEAD_START: Duration = Duration::from_secs(3);

pub struct Cache {
    root: PathBuf,
    /// A spare is not synced to disk, so one from before a reboot cannot be trusted.
    spare_name: String,
    in_use: std::sync::Mutex<HashMap<PathBuf, Weak<Entry>>>,
    /// Shared while a spare is made.
    background: Arc<RwLock<()>>,
}

struct Entry {
    folder: PathBuf,
    mirror: RwLock<Mirror>,
    spares: Spares,
    background: Arc<RwLock<()>>,
    leases: AtomicUsize,
    /// The most leases at one time, since spares were last made.
    burst: AtomicUsize,
    /// When the remote was last asked, and what it said. Locked while it is asked.
    answer: Mutex<Option<(Instant, Option<Refs>)>>,
}

/// One run's use of the cache.
pub struct Lease {
    entry: Arc<Entry>,
    profile: ProfileName,
    remote: Remote,
}

/// Dropping this has the spare made at once.
pub struct SpareOrder {
    _order: oneshot::Sender<()>,
}

impl Cache {
    pub fn open(root: PathBuf) -> Result<Self> {
        file::create_private_folder(&root)?;
        let boot = fs::read("/proc/sys/kernel/random/boot_id")?;
        Ok(Self {
            root,
            spare_name: format!("spares-{}", short_digest(&boot)),
            in_use: Default::default(),
            background: Arc::default(),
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
                spares: Spares::at(folder.join(&self.spare_name)),
                background: Arc::clone(&self.background),
                burst: AtomicUsize::new(0),
                folder: folder.clone(),
                leases: AtomicUsize::new(0),
                answer: Mutex::default(),
            })
        });
        in_use.insert(folder, Arc::downgrade(&entry));
        entry.burst.fetch_max(entry.leases.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        Ok(Lease { entry, profile: profile.clone(), remote })
    }

    /// Waits for the spares that are half made. No more are begun.
    pub async fn close(&self) {
        std::mem::forget(self.background.write().await);
    }

    /// Moves what is over the bounds, or left from an interrupted daemon, into the folder `trash`.
    pub fn trim(&self, trash: &Path) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.root)? {
            let entry = entry?;
            entries.push((entry.metadata()?.modified()?, entry.path()));
        }
        entries.sort_by(|a, b| b.cmp(a));
        let (mut bytes, mut spare_bytes) = (0, 0);
        for (rank, (used, folder)) in entries.into_iter().enumerate() {
            let size = |part: &str| tree::size(&folder.join(part)).unwrap_or(0);
            bytes += size("mirror");
            // Spares go first: they are quicker to make again.
            spare_bytes += size(&self.spare_name);
            let keeps_spares = rank == 0 || bytes + spare_bytes <= MOST_BYTES;
            let is_over = rank >= MOST_ENTRIES
                || (rank > 0 && bytes > MOST_BYTES)
                || used.elapsed().is_ok_and(|age| age > LONGEST_UNUSED);
            let in_use = self.in_use.lock().unwrap();
            if in_use.get(&folder).is_some_and(|entry| entry.strong_count() > 0) {
                continue;
            }
            let parts = fs::read_dir(&folder)?.flatten().map(|part| part.path());
            let stale = parts.filter(|part| {
                !(part.ends_with("mirror") || keeps_spares && part.ends_with(&self.spare_name))
            });
            for unwanted in if is_over { vec![folder] } else { stale.collect() } {
                fs::rename(unwanted, trash.join(Uuid::new_v4().to_string()))?;
            }
        }
        Ok(())
    }
}

impl Lease {
    /// Gives `workspace` its folders at once, so that a container can mount them while
    /// [`Self::check_out`] runs. They are a spare's, if there is one.
    pub async fn claim(&self, workspace: &Workspace) -> Result<()> {
        self.entry.spares.take(workspace).await.context("cannot create the clone's folder")
    }

    /// Whether the repository has been fetched before.
    pub fn is_warm(&self) -> bool {
        self.entry.folder.join("mirror").exists()
    }

    /// Asks the remote which commit `wanted` is now.
    pub async fn resolve(&self, wanted: Option<&GitRef>) -> Result<Target> {
        Ok(self.origin(wanted).await?.target)
    }

    /// Makes the claimed workspace a fresh clone for `owner`, and orders the next spare.
    /// `branch` names the local branch for a `wanted` that is a commit id.
    pub async fn check_out(
        self,
        workspace: &Workspace,
        wanted: Option<&GitRef>,
        branch: Option<&str>,
        owner: Option<(u32, u32)>,
    ) -> Result<(Target, SpareOrder)> {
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
        let (order, dropped) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(HEAD_START, dropped).await;
            let entry = Arc::clone(&self.entry);
            drop(self);
            // The session's clients hear of its end first.
            tokio::time::sleep(Duration::from_millis(10)).await;
            entry.restock(description.origin).await;
        });
        Ok((target, SpareOrder { _order: order }))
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

    /// Runs that wait together share an answer, but never one that was asked for before they came.
    async fn ask(&self) -> Result<Refs> {
        let arrived = Instant::now();
        let mut last = self.entry.answer.lock().await;
        match last.as_ref().filter(|(asked, _)| *asked > arrived) {
            Some((_, Some(refs))) => return Ok(refs.clone()),
            // One lost connection must not fail them all.
            Some((_, None)) => drop(last),
            None => {
                let (asked, answer) = (Instant::now(), self.remote.ask().await);
                *last = Some((asked, answer.as_ref().ok().cloned()));
                return answer;
            }
        }
        self.remote.ask().await
    }

    async fn origin(&self, wanted: Option<&GitRef>) -> Result<Origin> {
        let advertised = self.ask().await?;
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
    /// Makes as many spares as the last burst of runs would have needed.
    async fn restock(&self, origin: Origin) {
        // While other runs are young, more than one would only compete with them.
        let is_quiet = || self.leases.load(Ordering::Relaxed) == 0;
        let wanted = if is_quiet() { self.burst.swap(0, Ordering::Relaxed).max(1) } else { 1 };
        let mut has_room = true;
        while has_room && let Ok(_working) = self.background.try_read() {
            let draft = Workspace(self.folder.join(format!("draft-{}", Uuid::new_v4())));
            let fill =
                async { draft.bring_up(&*self.mirror.read().await, &origin).await.map(drop) };
            has_room = self.spares.add(wanted, &draft, fill).await.unwrap_or_else(|error| {
                tracing::warn!(
                    event = "git.no_spare", profile = %origin.profile, cause = format!("{error:#}"),
                    "the next run will make its own checkout"
                );
                false
            }) && is_quiet();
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
