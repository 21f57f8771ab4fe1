//! Finds what differs between a working tree's files and their stamps.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::repo::session_git::MAX_RULES_BYTES;
use agentd_host::tree::{self, Entry};
use agentd_host::{blocking, file};
use anyhow::Result;

use super::site::Site;
use super::{IN_SUBMODULE, MAX_ENTRIES, Saved, is_too_deep, touched};
use crate::index::Index;
use crate::workspace::RUNA_LINK;

/// git reads these whole.
const RULE_FILES: [&str; 2] = [".gitignore", ".gitattributes"];

const MAX_HASHED_BYTES: u64 = 8 << 30;

const NESTED_CLONE: &str = "a bundle cannot hold a nested clone";

pub struct Scan {
    site: Site,
    /// The session's index. What it lists is work, even if an ignore rule matches.
    tracked: Arc<Index>,
    entries: usize,
    /// Files and links to hand to git, with their sizes.
    pub changed: Vec<(u64, PathBuf)>,
    /// Files and links that git is not to remove.
    pub present: HashSet<OsString>,
    /// What git has yet to be asked about.
    untracked: Vec<Entry>,
    /// The submodules in which some file's stamp differs.
    stirred: Vec<PathBuf>,
    pub notes: Saved,
}

impl Scan {
    /// `start` is what the tree held at first.
    pub async fn of(site: &Site, start: &Index, tracked: Arc<Index>) -> Result<Self> {
        let owned = site.clone();
        let mut scan = blocking(move || Self::begin(owned, tracked)).await?;
        while !scan.untracked.is_empty() {
            let wanted = site.without_ignored(std::mem::take(&mut scan.untracked)).await?;
            scan = blocking(move || scan.include(wanted)).await?;
        }

        // Otherwise git is about to store these files, and so finds out by itself.
        if !site.is_top() || site.bench.uses_lfs {
            scan.drop_merely_touched(start).await?;
        }

        for path in std::mem::take(&mut scan.stirred) {
            let submodule = site.submodule(&path);
            if Box::pin(has_changed(&submodule)).await? {
                scan.notes.leave_out(&submodule.folder, IN_SUBMODULE);
            }
        }
        Ok(scan)
    }

    fn begin(site: Site, tracked: Arc<Index>) -> io::Result<Self> {
        let present = HashSet::with_capacity(tracked.paths.len());
        let mut scan = Self {
            site,
            tracked,
            entries: 0,
            changed: Vec::new(),
            present,
            untracked: Vec::new(),
            stirred: Vec::new(),
            notes: Saved::default(),
        };
        scan.enter(Path::new(""))?;
        Ok(scan)
    }

    async fn drop_merely_touched(&mut self, start: &Index) -> Result<()> {
        // Hashing cannot be stopped, and a file with holes in it can be of any size.
        let mut old = Vec::new();
        let mut bytes = 0u64;
        self.changed.sort();
        for (size, path) in self.changed.iter().filter(|(_, path)| start.has(path)) {
            bytes = bytes.saturating_add(*size);
            if bytes <= MAX_HASHED_BYTES {
                old.push(path.clone());
            }
        }
        let same = touched::merely_touched(&self.site, start, old).await?;

        self.changed.retain(|(_, path)| !same.contains(path));
        self.present.extend(same.into_iter().map(PathBuf::into_os_string));
        Ok(())
    }

    /// Takes in untracked entries that git does not ignore. Folders among them bring more.
    fn include(mut self, entries: Vec<Entry>) -> io::Result<Self> {
        for entry in entries {
            let path = entry.path.clone();
            if self.take(entry)? {
                self.enter(&path)?;
            }
        }
        Ok(self)
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        let root = self.site.root().join(folder);
        tree::walk_on_all_cores(&root, |Entry { path, metadata }| {
            self.meet(Entry { path: folder.join(path), metadata })
        })
    }

    /// Says whether to enter it now.
    fn meet(&mut self, entry: Entry) -> io::Result<bool> {
        self.count()?;
        let Entry { path, metadata } = &entry;
        let name = path.file_name().unwrap_or_default();
        let is_own_repository =
            path.as_os_str() == ".git" && (self.site.is_top() || metadata.is_file());
        if is_own_repository || (metadata.is_dir() && self.is_other_worktree(path)) {
            return Ok(false);
        }
        if self.site.is_top() && path.as_os_str() == RUNA_LINK {
            if !metadata.is_symlink() {
                let reason =
                    "the link .runa was replaced, so what was written there missed the record";
                self.notes.leave_out(path, reason);
            }
            return Ok(false);
        }
        if name == ".git" {
            self.notes.leave_out(&self.site.in_clone(path), NESTED_CLONE);
            return Ok(false);
        }
        if RULE_FILES.iter().any(|rules| name == *rules)
            && !metadata.is_dir()
            && !metadata.is_symlink()
        {
            self.make_harmless(&entry)?;
        }
        match self.tracked.paths.get(path.as_os_str()) {
            Some(Some(_)) if metadata.is_dir() => self.compare_submodule(&entry).map(|()| false),
            Some(_) if !metadata.is_dir() => self.take(entry),
            _ if metadata.is_dir() && self.tracked.has_files_under(path) => self.take(entry),
            _ => {
                self.untracked.push(entry);
                Ok(false)
            }
        }
    }

    /// A worktree that was deleted by hand stays on git's list, and its path may be used again.
    fn is_other_worktree(&self, path: &Path) -> bool {
        let pointer = || self.site.root().join(path).join(".git").symlink_metadata();
        self.site.is_worktree(path) && pointer().is_ok_and(|pointer| pointer.is_file())
    }

    fn count(&mut self) -> io::Result<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            Err(io::Error::other(format!("the clone has more than {MAX_ENTRIES} files")))
        } else {
            Ok(())
        }
    }

    /// git would wait for ever on a FIFO here, and load a huge file.
    fn make_harmless(&self, Entry { path, metadata }: &Entry) -> io::Result<()> {
        let full = self.site.root().join(path);
        match metadata.is_file() {
            false => fs::remove_file(full),
            true if metadata.len() > MAX_RULES_BYTES => {
                Err(io::Error::other(format!("{} is too large", path.display())))
            }
            true => tree::make_accessible(&full, metadata),
        }
    }

    /// Counts the entry as part of the work. Says whether it is a folder to enter.
    fn take(&mut self, Entry { path, metadata }: Entry) -> io::Result<bool> {
        let in_clone = self.site.in_clone(&path);
        if self.site.bench.stamps.is_unchanged(&in_clone, &metadata) {
            self.present.insert(path.into_os_string());
        } else if is_too_deep(&in_clone) {
            self.notes.leave_out(&in_clone, "a path is too deep or too long");
        } else if metadata.is_dir() || metadata.is_file() || metadata.is_symlink() {
            tree::make_accessible(&self.site.root().join(&path), &metadata)?;
            self.changed.extend((!metadata.is_dir()).then_some((metadata.len(), path)));
            return Ok(metadata.is_dir());
        } else {
            self.notes
                .left_out
                .add(&format!("repo/{}", in_clone.display()), "not a file, a link or a folder");
        }
        Ok(false)
    }

    /// By the stamps alone, which settles most submodules without a process.
    fn compare_submodule(&mut self, Entry { path: submodule, metadata }: &Entry) -> io::Result<()> {
        let root = self.site.root().join(submodule);
        let folder = self.site.in_clone(submodule);
        let stamps = Arc::clone(&self.site.bench.stamps);
        tree::make_accessible(&root, metadata)?;

        let (mut same, mut differs) = (0, false);
        tree::walk(&root, |Entry { path, metadata }| {
            self.count()?;
            differs |= is_too_deep(&path)
                || !(metadata.is_dir() || stamps.is_unchanged(&folder.join(&path), &metadata));
            same += usize::from(!metadata.is_dir());
            if !differs {
                tree::make_accessible(&root.join(path), &metadata)?;
            }
            Ok(!differs)
        })?;

        let at_start = stamps.paths().filter(|path| path.starts_with(&folder)).count();
        if differs && at_start == 0 {
            self.notes.leave_out(&folder, NESTED_CLONE);
        } else if differs || same != at_start {
            self.stirred.push(submodule.clone());
        }
        Ok(())
    }
}

/// Whether git would see a change in the submodule's files.
async fn has_changed(submodule: &Site) -> Result<bool> {
    let listing = submodule.bench.workspace.submodule_listing(&submodule.folder);
    let Some(listing) = file::optional(fs::read(listing))? else { return Ok(true) };
    let start = Arc::new(Index::parse(listing)?);
    let scan = Scan::of(submodule, &start, Arc::clone(&start)).await?;

    let mut files = start.paths.iter().filter(|(_, commit)| commit.is_none());
    let lacks_a_file = files.any(|(path, _)| !scan.present.contains(path));
    Ok(lacks_a_file || !scan.changed.is_empty() || !scan.notes.reasons_to_keep.is_empty())
}
