//! Keeps the cache within its bounds, without losing a commit that saved work builds on.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agentd_core::summary::Summary;
use agentd_host::tree;
use anyhow::{Context, Result};
use uuid::Uuid;

use super::entry::Entries;
use super::folder::{MIRROR, folder_name, mirror_in};

const MAX_BYTES: u64 = 20 << 30;
const MAX_FOLDERS: usize = 1000;
pub const MAX_UNUSED: Duration = Duration::from_secs(30 * 86_400);

/// The part of a trim that depends on the records, which take long to read.
#[derive(Default)]
pub struct Upkeep {
    /// The cache's folders that are over its bounds.
    surplus: Vec<PathBuf>,
    unswept: Vec<PathBuf>,
    /// The commits that must stay, by the name of their folder.
    needed: HashMap<PathBuf, HashSet<String>>,
    /// What children start from, and their parents merge onto. Any profile's mirror may be the one that has it.
    handed_over: HashSet<String>,
}

impl Upkeep {
    pub fn is_due(&self) -> bool {
        !self.surplus.is_empty() || !self.unswept.is_empty()
    }

    /// Keeps the commit that a session started from, if it has work or may yet have some.
    pub fn keep_start_of(&mut self, summary: &Summary) {
        let changed_nothing = summary.result.as_ref().is_some_and(|it| it.changes.is_empty());
        if let Some(commit) = &summary.commit
            && !changed_nothing
        {
            let name = folder_name(&summary.profile, &summary.repo_url);
            self.needed.entry(name).or_default().insert(commit.clone());
        }
        if let Some(handover) = &summary.task.handover {
            self.handed_over.extend(handover.commit.clone());
        }
    }

    fn needed_in(&self, folder: &Path) -> Option<&HashSet<String>> {
        self.needed.get(Path::new(folder.file_name()?))
    }

    /// Deals with the spares and the leftovers, and notes which mirrors need attention.
    pub(super) fn begin(root: &Path, entries: &Entries, trash: &Path) -> io::Result<Self> {
        let mut upkeep = Self::default();
        let mut mirror_bytes = 0;
        let mut spare_bytes = 0;

        for (rank, (used, folder)) in newest_first(root)?.into_iter().enumerate() {
            mirror_bytes += tree::size(&folder.join(MIRROR)).unwrap_or(0);
            spare_bytes += tree::size(&folder.join(&entries.spares_name)).unwrap_or(0);

            // The newest may be of any size.
            let fits = |bytes: u64| rank == 0 || bytes <= MAX_BYTES;
            let is_stale = used.elapsed().is_ok_and(|age| age > MAX_UNUSED);
            let is_surplus = rank >= MAX_FOLDERS || !fits(mirror_bytes) || is_stale;

            // Spares go first: they are quicker to make again.
            let mut kept = vec![MIRROR];
            if !is_surplus && fits(mirror_bytes + spare_bytes) {
                kept.push(&entries.spares_name);
            }
            entries.unless_in_use(&folder, || {
                throw_away_all_but(&kept, &folder, trash)?;
                // The folder's time says when a run last used it.
                fs::File::open(&folder)?.set_modified(used)
            })?;

            if mirror_in(&folder).is_due_for_sweep() {
                upkeep.unswept.push(folder.clone());
            }
            if is_surplus {
                upkeep.surplus.push(folder);
            }
        }
        Ok(upkeep)
    }

    pub(super) async fn finish(self, entries: &Entries, trash: &Path) -> Result<()> {
        for folder in &self.surplus {
            if self.needed_in(folder).is_none() && entries.starts.commits_in(folder).is_empty() {
                entries.unless_in_use(folder, || throw_away(folder, trash))?;
            }
        }

        for folder in self.unswept.iter().filter(|folder| folder.exists()) {
            let entry = entries.get(folder);
            let mirror = entry.mirror.write().await;
            let mut kept = entries.starts.commits_in(folder);
            kept.extend(self.handed_over.iter().cloned());
            if let Some(needed) = self.needed_in(folder) {
                kept.extend(needed.iter().cloned());
            }

            let swept = mirror.sweep(&kept).await;
            swept.with_context(|| format!("cannot repack {}", folder.display()))?;
        }
        Ok(())
    }
}

/// The cache's folders, each with the time when a run last used it.
fn newest_first(root: &Path) -> io::Result<Vec<(SystemTime, PathBuf)>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        folders.push((entry.metadata()?.modified()?, entry.path()));
    }
    folders.sort();
    folders.reverse();
    Ok(folders)
}

fn throw_away_all_but(kept: &[&str], folder: &Path, trash: &Path) -> io::Result<()> {
    for part in fs::read_dir(folder)? {
        let part = part?.path();
        if !kept.iter().any(|name| part.ends_with(name)) {
            throw_away(&part, trash)?;
        }
    }
    Ok(())
}

fn throw_away(path: &Path, trash: &Path) -> io::Result<()> {
    fs::rename(path, trash.join(Uuid::new_v4().to_string()))
}
