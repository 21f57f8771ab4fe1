//! What the runs that use one folder of the cache at the same time share.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use anyhow::Result;
use tokio::sync::{Mutex, RwLock};

use super::folder::{mirror_in, new_draft_in};
use super::spares::Spares;
use super::starts::RecentStarts;
use crate::checkout::files::check_out;
use crate::layout::Layout;
use crate::mirror::Mirror;
use crate::origin::Origin;
use crate::refs::Refs;
use crate::remote::Remote;

/// The folders that are in use.
pub struct Entries {
    /// What each calls its folder of spares.
    pub spares_name: String,
    pub starts: Arc<RecentStarts>,
    in_use: std::sync::Mutex<HashMap<PathBuf, Weak<Entry>>>,
    /// Shared while a spare is made.
    restocking: Arc<RwLock<()>>,
}

impl Entries {
    pub fn new(spares_name: String) -> Self {
        Self {
            spares_name,
            starts: Arc::default(),
            in_use: Default::default(),
            restocking: Arc::default(),
        }
    }

    /// The folder is in use until this is dropped.
    pub fn get(&self, folder: &Path) -> Arc<Entry> {
        let mut in_use = self.in_use.lock().unwrap();
        in_use.retain(|_, entry| entry.strong_count() > 0);
        if let Some(entry) = in_use.get(folder).and_then(Weak::upgrade) {
            return entry;
        }

        let entry = Arc::new(Entry {
            folder: folder.to_owned(),
            mirror: RwLock::new(mirror_in(folder)),
            spares: Spares::at(folder.join(&self.spares_name)),
            restocking: Arc::clone(&self.restocking),
            starts: Arc::clone(&self.starts),
            leases: AtomicUsize::new(0),
            peak_leases: AtomicUsize::new(0),
            last_listing: Mutex::default(),
        });
        in_use.insert(folder.to_owned(), Arc::downgrade(&entry));
        entry
    }

    /// No run begins to use `folder` during `work`.
    pub fn unless_in_use(
        &self,
        folder: &Path,
        work: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let in_use = self.in_use.lock().unwrap();
        let is_in_use = in_use.get(folder).is_some_and(|entry| entry.strong_count() > 0);
        if is_in_use { Ok(()) } else { work() }
    }

    pub async fn stop_restocking(&self) {
        std::mem::forget(self.restocking.write().await);
    }
}

pub struct Entry {
    pub folder: PathBuf,
    pub mirror: RwLock<Mirror>,
    pub spares: Spares,
    restocking: Arc<RwLock<()>>,
    starts: Arc<RecentStarts>,
    leases: AtomicUsize,
    /// The most at one time, since spares were last made.
    peak_leases: AtomicUsize,
    /// Locked while the remote is asked.
    last_listing: Mutex<Option<Listing>>,
}

/// The remote's answer to a request for its refs.
struct Listing {
    asked: Instant,
    /// `None` if the request failed.
    refs: Option<Refs>,
}

impl Entry {
    pub fn begin_lease(&self) {
        let leases = self.leases.fetch_add(1, Ordering::Relaxed) + 1;
        self.peak_leases.fetch_max(leases, Ordering::Relaxed);
    }

    pub fn end_lease(&self) {
        self.leases.fetch_sub(1, Ordering::Relaxed);
    }

    fn is_idle(&self) -> bool {
        self.leases.load(Ordering::Relaxed) == 0
    }

    pub fn note_start(&self, commit: &str) {
        self.starts.note(&self.folder, commit);
    }

    /// Runs that wait together share an answer, but never one that was asked for before they came.
    pub async fn list_refs(&self, remote: &Remote) -> Result<Refs> {
        let arrived = Instant::now();
        let mut last = self.last_listing.lock().await;

        if let Some(listing) = &*last
            && listing.asked > arrived
        {
            if let Some(refs) = &listing.refs {
                return Ok(refs.clone());
            }
            // One lost connection must not fail them all.
            drop(last);
            return remote.list_refs().await;
        }

        let asked = Instant::now();
        let answer = remote.list_refs().await;
        *last = Some(Listing { asked, refs: answer.as_ref().ok().cloned() });
        answer
    }

    /// Makes as many spares as the last burst of runs would have needed.
    pub async fn restock(&self, origin: Origin) {
        // While other runs are young, more than one would only compete with them.
        let wanted =
            if self.is_idle() { self.peak_leases.swap(0, Ordering::Relaxed).max(1) } else { 1 };

        while let Ok(_restocking) = self.restocking.try_read() {
            match self.add_spare(wanted, &origin).await {
                Ok(needs_another) if needs_another && self.is_idle() => {}
                Ok(_) => return,
                Err(error) => {
                    tracing::warn!(
                        event = "git.no_spare", profile = %origin.profile, cause = format!("{error:#}"),
                        "the next run will make its own checkout"
                    );
                    return;
                }
            }
        }
    }

    async fn add_spare(&self, wanted: usize, origin: &Origin) -> Result<bool> {
        let draft = Layout { root: new_draft_in(&self.folder) };
        let fill = async {
            let mirror = self.mirror.read().await;
            check_out(&draft, &mirror, origin).await?;
            Ok(())
        };
        self.spares.add(wanted, &draft, fill).await
    }
}
