//! Keeps the cache within its bounds, without losing a commit that saved work builds on.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_core::summary::Summary;
use agentd_host::tree;
use anyhow::{Context, Result};
use uuid::Uuid;

use crate::cache::{Cache, MIRROR, folder_name};
use crate::mirror::Mirror;

const MOST_BYTES: u64 = 20 << 30;
const MOST_ENTRIES: usize = 1000;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 86_400);

/// The part of a trim that depends on the records, which take long to read.
#[derive(Default)]
pub struct Upkeep {
    /// The cache's folders that are over its bounds.
    surplus: Vec<PathBuf>,
    unswept: Vec<PathBuf>,
    /// The commits that must stay, by the name of their folder.
    needed: HashMap<PathBuf, HashSet<String>>,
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
    }

    fn needed_in(&self, folder: &Path) -> Option<&HashSet<String>> {
        self.needed.get(Path::new(folder.file_name()?))
    }
}

impl Cache {
    /// Moves the spares that are over the bounds, and what an interrupted daemon left, into the
    /// folder `trash`. [`Self::finish_trim`] sees to the mirrors.
    pub fn trim(&self, trash: &Path) -> io::Result<Upkeep> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.root)? {
            let entry = entry?;
            entries.push((entry.metadata()?.modified()?, entry.path()));
        }
        entries.sort_by(|a, b| b.cmp(a));

        let mut upkeep = Upkeep::default();
        let (mut bytes, mut spare_bytes) = (0, 0);
        for (rank, (used, folder)) in entries.into_iter().enumerate() {
            let size = |part: &str| tree::size(&folder.join(part)).unwrap_or(0);
            bytes += size(MIRROR);
            spare_bytes += size(&self.spare_name);
            let is_over = rank >= MOST_ENTRIES
                || (rank > 0 && bytes > MOST_BYTES)
                || used.elapsed().is_ok_and(|age| age > LONGEST_UNUSED);
            // Spares go first: they are quicker to make again.
            let keeps_spares = !is_over && (rank == 0 || bytes + spare_bytes <= MOST_BYTES);

            self.unless_in_use(&folder, || {
                for part in fs::read_dir(&folder)? {
                    let part = part?.path();
                    if !(part.ends_with(MIRROR) || keeps_spares && part.ends_with(&self.spare_name))
                    {
                        throw_away(&part, trash)?;
                    }
                }
                // The folder's time says when a run last used it.
                fs::File::open(&folder)?.set_modified(used)
            })?;

            if Mirror(folder.join(MIRROR)).is_due_for_sweep() {
                upkeep.unswept.push(folder.clone());
            }
            if is_over {
                upkeep.surplus.push(folder);
            }
        }
        Ok(upkeep)
    }

    /// Call this once `upkeep` has been shown every session.
    pub async fn finish_trim(&self, upkeep: Upkeep, trash: &Path) -> Result<()> {
        for folder in &upkeep.surplus {
            if upkeep.needed_in(folder).is_none() && self.recent_starts(folder).is_empty() {
                self.unless_in_use(folder, || throw_away(folder, trash))?;
            }
        }

        for folder in upkeep.unswept.iter().filter(|folder| folder.exists()) {
            let entry = self.entry(folder);
            let mirror = entry.mirror.write().await;
            let mut kept = self.recent_starts(folder);
            kept.extend(upkeep.needed_in(folder).into_iter().flatten().cloned());

            let swept = mirror.sweep(&kept).await;
            swept.with_context(|| format!("cannot repack {}", folder.display()))?;
        }
        Ok(())
    }
}

fn throw_away(path: &Path, trash: &Path) -> io::Result<()> {
    fs::rename(path, trash.join(Uuid::new_v4().to_string()))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::Remote;

    #[test]
    fn trimming_takes_the_unused_and_the_half_made_but_nothing_in_use() {
        let scratch = tempfile::tempdir().unwrap();
        let cache = Cache::open(scratch.path().join("cache")).unwrap();
        let lease = |name: &str| {
            let remote = Remote { url: "/srv/a".to_owned().try_into().unwrap(), token: None };
            let profile = name.parse().unwrap();
            let folder = cache.root.join(folder_name(&profile, &remote.url));
            let lease = cache.lease(&profile, remote).unwrap();
            for part in ["mirror", "draft-1", "spare-of-another-boot"] {
                fs::create_dir(folder.join(part)).unwrap();
            }
            (folder, lease)
        };
        let ((old, _), (recent, _), (busy, _held)) = (lease("old"), lease("recent"), lease("busy"));
        for folder in [&old, &busy] {
            let long_ago = SystemTime::now() - LONGEST_UNUSED * 2;
            fs::File::open(folder).unwrap().set_modified(long_ago).unwrap();
        }

        let upkeep = cache.trim(scratch.path()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(cache.finish_trim(upkeep, scratch.path())).unwrap();

        let parts = |folder: &Path| fs::read_dir(folder).map(Iterator::count).ok();
        assert_eq!([parts(&old), parts(&recent), parts(&busy)], [None, Some(1), Some(3)]);
    }
}
