//! A mirror and spare checkouts for each profile and address.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use agentd_core::names::{GitRef, ProfileName};
use agentd_core::repo::RepoUrl;
use agentd_core::text::short_digest;
use agentd_host::{blocking, file, tree};
use anyhow::{Context, Result};
use tokio::sync::{Mutex, RwLock, oneshot};
use uuid::Uuid;

use crate::extras;
use crate::mirror::Mirror;
use crate::refs::{Choice, Refs, Target};
use crate::remote::Remote;
use crate::shortage::Shortage;
use crate::spares::Spares;
use crate::workspace::{Origin, Workspace};

pub(crate) const MIRROR: &str = "mirror";

/// Longer than a set-up can take. By then the ledger knows what a session started from.
const RECENT: Duration = Duration::from_secs(3 * 3600);

/// How long a session has the machine to itself before the next one's spare is made.
const HEAD_START: Duration = Duration::from_secs(3);

pub struct Cache {
    pub(crate) root: PathBuf,
    /// A spare is not synced to disk, so one from before a reboot cannot be trusted.
    pub(crate) spare_name: String,
    in_use: std::sync::Mutex<HashMap<PathBuf, Weak<Entry>>>,
    /// Shared while a spare is made.
    background: Arc<RwLock<()>>,
    starts: Starts,
}

/// When a run last started from a commit of a folder.
type Starts = Arc<std::sync::Mutex<HashMap<(PathBuf, String), Instant>>>;

pub(crate) struct Entry {
    folder: PathBuf,
    pub(crate) mirror: RwLock<Mirror>,
    spares: Spares,
    background: Arc<RwLock<()>>,
    starts: Starts,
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

/// What a run wants of its clone.
pub struct Checkout<'a> {
    pub wanted: Option<&'a GitRef>,
    /// The local branch for a `wanted` that is a commit id.
    pub branch: Option<&'a str>,
    pub owner: Option<(u32, u32)>,
    pub submodules: bool,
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
            starts: Arc::default(),
        })
    }

    pub fn lease(&self, profile: &ProfileName, remote: Remote) -> Result<Lease> {
        let folder = self.root.join(folder_name(profile, &remote.url));
        let entry = self.entry(&folder);
        file::create_private_folder(&folder)?;
        File::open(&folder)?.set_modified(SystemTime::now())?;

        entry.burst.fetch_max(entry.leases.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        Ok(Lease { entry, profile: profile.clone(), remote })
    }

    /// The folder is in use until this is dropped.
    pub(crate) fn entry(&self, folder: &Path) -> Arc<Entry> {
        let mut in_use = self.in_use.lock().unwrap();
        in_use.retain(|_, entry| entry.strong_count() > 0);
        let entry = in_use.get(folder).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(Entry {
                mirror: RwLock::new(Mirror(folder.join(MIRROR))),
                spares: Spares::at(folder.join(&self.spare_name)),
                background: Arc::clone(&self.background),
                starts: Arc::clone(&self.starts),
                burst: AtomicUsize::new(0),
                folder: folder.to_owned(),
                leases: AtomicUsize::new(0),
                answer: Mutex::default(),
            })
        });
        in_use.insert(folder.to_owned(), Arc::downgrade(&entry));
        entry
    }

    /// No run begins to use `folder` during `work`.
    pub(crate) fn unless_in_use(
        &self,
        folder: &Path,
        work: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let in_use = self.in_use.lock().unwrap();
        let is_in_use = in_use.get(folder).is_some_and(|entry| entry.strong_count() > 0);
        if is_in_use { Ok(()) } else { work() }
    }

    /// The commits that were checked out of `folder` so lately that no record may name them yet.
    pub(crate) fn recent_starts(&self, folder: &Path) -> HashSet<String> {
        let starts = self.starts.lock().unwrap();
        let recent =
            starts.iter().filter(|((of, _), time)| of == folder && time.elapsed() < RECENT);
        recent.map(|((_, commit), _)| commit.clone()).collect()
    }

    /// Waits for the spares that are half made. No more are begun.
    pub async fn close(&self) {
        std::mem::forget(self.background.write().await);
    }
}

pub(crate) fn folder_name(profile: &ProfileName, url: &RepoUrl) -> PathBuf {
    format!("{profile}-{}", short_digest(url.as_str().as_bytes())).into()
}

impl Lease {
    /// Gives `workspace` its folders at once, so that a container can mount them while
    /// [`Self::check_out`] runs. They are a spare's, if there is one.
    pub async fn claim(&self, workspace: &Workspace) -> Result<()> {
        self.entry.spares.take(workspace).await.context("cannot create the clone's folder")
    }

    /// Whether the repository has been fetched before.
    pub fn is_warm(&self) -> bool {
        self.entry.folder.join(MIRROR).exists()
    }

    /// Asks the remote which commit `wanted` is now.
    pub async fn resolve(&self, wanted: Option<&GitRef>) -> Result<Target> {
        Ok(self.origin(wanted).await?.target)
    }

    /// Makes the claimed workspace a fresh clone, and orders the next spare.
    pub async fn check_out(
        self,
        workspace: &Workspace,
        Checkout { wanted, branch, owner, submodules }: Checkout<'_>,
    ) -> Result<(Target, SpareOrder)> {
        let mut is_last_try = false;
        let description = loop {
            let mut origin = self.origin(wanted).await?;
            origin.target.branch = branch.map(str::to_owned).or(origin.target.branch);

            let brought_up = workspace.bring_up(&*self.entry.mirror.read().await, &origin).await;
            let error = match brought_up {
                Ok(description) => break description,
                Err(error) => error,
            };
            if is_last_try || Shortage::of(&error).is_some() {
                return Err(error);
            }
            // Even if it finds no damage: another run may have mended that meanwhile.
            self.entry.mirror.write().await.mend(&self.remote).await?;
            is_last_try = true;
        };

        let has_extras = extras::fetch(workspace, &description, &self.remote, submodules).await?;
        if has_extras || owner.is_some() {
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
        target.commit.iter().for_each(|commit| self.entry.note_start(commit));
        Ok(Origin { profile: self.profile.clone(), url: self.remote.url.clone(), refs, target })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.entry.leases.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Entry {
    fn note_start(&self, commit: &str) {
        let mut starts = self.starts.lock().unwrap();
        starts.retain(|_, time| time.elapsed() < RECENT);
        starts.insert((self.folder.clone(), commit.to_owned()), Instant::now());
    }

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
