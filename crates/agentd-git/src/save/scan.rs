//! Finds what differs between a working tree's files and their stamps.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::repo::session_git::MAX_RULES_BYTES;
use agentd_host::tree::Entry;
use agentd_host::{blocking, file};
use anyhow::Result;

use super::limits::{MAX_ENTRIES, is_too_deep};
use super::omissions::Omissions;
use super::touched;
use super::work_tree::WorkTree;
use crate::index::Index;
use crate::layout::RUNA_LINK;

/// git reads these whole.
const RULE_FILES: [&str; 2] = [".gitignore", ".gitattributes"];

const MAX_HASHED_BYTES: u64 = 8 << 30;

pub const NESTED_CLONE: &str = "a bundle cannot hold a nested clone";

/// Sorts by size.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangedFile {
    pub size: u64,
    pub path: PathBuf,
}

pub struct Scan {
    work_tree: WorkTree,
    /// The session's index. What it lists is work, even if an ignore rule matches.
    tracked: Arc<Index>,
    entries: usize,
    /// Files and links to hand to git.
    pub changed: Vec<ChangedFile>,
    /// Files and links that git is not to remove.
    pub present: HashSet<OsString>,
    /// The `.git` of each clone within the tree.
    pub nested: Vec<PathBuf>,
    /// What git has yet to be asked about.
    untracked: Vec<Entry>,
    /// The submodules in which some file's stamp differs.
    suspect_submodules: Vec<PathBuf>,
    pub omissions: Omissions,
}

impl Scan {
    /// `start` is what the tree held at first.
    pub async fn of(work_tree: &WorkTree, start: &Index, tracked: Arc<Index>) -> Result<Self> {
        let owned = work_tree.clone();
        let mut scan = blocking(move || Self::begin(owned, tracked)).await?;
        while !scan.untracked.is_empty() {
            let wanted = work_tree.without_ignored(std::mem::take(&mut scan.untracked)).await?;
            scan = blocking(move || scan.include(wanted)).await?;
        }

        // Otherwise git is about to store these files, and so finds out by itself.
        if !work_tree.is_top() || work_tree.context.uses_lfs {
            scan.drop_merely_touched(start).await?;
        }

        for path in std::mem::take(&mut scan.suspect_submodules) {
            let submodule = work_tree.submodule(&path);
            let is_there = work_tree.context.source.show_git_folder(&submodule.folder)?;
            if is_there && Box::pin(has_changed(&submodule)).await? {
                scan.omissions.leave_out_submodule(&submodule.folder);
            }
        }
        Ok(scan)
    }

    fn begin(work_tree: WorkTree, tracked: Arc<Index>) -> io::Result<Self> {
        let present = HashSet::with_capacity(tracked.paths.len());
        let mut scan = Self {
            work_tree,
            tracked,
            entries: 0,
            changed: Vec::new(),
            present,
            nested: Vec::new(),
            untracked: Vec::new(),
            suspect_submodules: Vec::new(),
            omissions: Omissions::default(),
        };
        scan.enter(Path::new(""))?;
        Ok(scan)
    }

    async fn drop_merely_touched(&mut self, start: &Index) -> Result<()> {
        // Hashing cannot be stopped, and a file with holes in it can be of any size.
        let mut old = Vec::new();
        let mut bytes = 0u64;
        self.changed.sort();
        for ChangedFile { size, path } in self.changed.iter().filter(|file| start.has(&file.path)) {
            bytes = bytes.saturating_add(*size);
            if bytes <= MAX_HASHED_BYTES {
                old.push(path.clone());
            }
        }
        let same = touched::merely_touched(&self.work_tree, start, old).await?;

        self.changed.retain(|file| !same.contains(&file.path));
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
        let source = Arc::clone(&self.work_tree.context.source);
        source.walk(&self.work_tree.folder.join(folder), |Entry { path, metadata }| {
            self.visit(Entry { path: folder.join(path), metadata })
        })
    }

    /// Says whether to enter it now.
    fn visit(&mut self, entry: Entry) -> io::Result<bool> {
        self.count()?;
        let Entry { path, metadata } = &entry;
        let name = path.file_name().unwrap_or_default();

        let is_own_repository =
            path.as_os_str() == ".git" && (self.work_tree.is_top() || metadata.is_file());
        if is_own_repository || (metadata.is_dir() && self.is_other_worktree(path)) {
            return Ok(false);
        }
        if self.work_tree.is_top() && path.as_os_str() == RUNA_LINK {
            if !metadata.is_symlink() {
                let reason =
                    "the link .runa was replaced, so what was written there missed the record";
                self.omissions.leave_out(path, reason);
            }
            return Ok(false);
        }
        if name == ".git" {
            self.nested.push(entry.path);
            return Ok(false);
        }

        if RULE_FILES.iter().any(|rules| name == *rules)
            && !metadata.is_dir()
            && !metadata.is_symlink()
        {
            self.show_git_rules(&entry)?;
        }

        match self.tracked.paths.get(path.as_os_str()) {
            Some(Some(_)) if metadata.is_dir() => {
                self.compare_submodule(&entry)?;
                Ok(false)
            }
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
        let source = &self.work_tree.context.source;
        let pointer = || source.metadata(&self.work_tree.in_clone(path).join(".git"));
        self.work_tree.is_worktree(path) && pointer().is_ok_and(|pointer| pointer.is_file())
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
    fn show_git_rules(&self, Entry { path, metadata }: &Entry) -> io::Result<()> {
        let (source, in_clone) = (&self.work_tree.context.source, self.work_tree.in_clone(path));
        if !metadata.is_file() {
            return source.hide_from_git(&in_clone);
        }
        if metadata.len() > MAX_RULES_BYTES {
            return Err(io::Error::other(format!("{} is too large", path.display())));
        }

        source.make_accessible(&in_clone, metadata)?;
        source.show_git(&in_clone).map(drop)
    }

    /// Counts the entry as part of the work. Says whether it is a folder to enter.
    fn take(&mut self, Entry { path, metadata }: Entry) -> io::Result<bool> {
        let in_clone = self.work_tree.in_clone(&path);
        if self.work_tree.context.stamps.is_unchanged(&in_clone, &metadata) {
            self.present.insert(path.into_os_string());
        } else if is_too_deep(&in_clone) {
            self.omissions.leave_out(&in_clone, "a path is too deep or too long");
        } else if metadata.is_dir() || metadata.is_file() || metadata.is_symlink() {
            self.work_tree.context.source.make_accessible(&in_clone, &metadata)?;
            if metadata.is_dir() {
                return Ok(true);
            }
            self.changed.push(ChangedFile { size: metadata.len(), path });
        } else {
            self.omissions.mention(&in_clone, "not a file, a link or a folder");
        }
        Ok(false)
    }

    /// By the stamps alone, which settles most submodules without a process.
    fn compare_submodule(&mut self, Entry { path: submodule, metadata }: &Entry) -> io::Result<()> {
        let source = Arc::clone(&self.work_tree.context.source);
        let folder = self.work_tree.in_clone(submodule);
        let stamps = Arc::clone(&self.work_tree.context.stamps);
        source.make_accessible(&folder, metadata)?;

        let mut files = 0;
        let mut differs = false;
        source.walk(&folder, |Entry { path, metadata }| {
            self.count()?;
            if !metadata.is_dir() {
                files += 1;
                differs |= !stamps.is_unchanged(&folder.join(&path), &metadata);
            }
            differs |= is_too_deep(&path);

            if !differs {
                source.make_accessible(&folder.join(path), &metadata)?;
            }
            Ok(!differs)
        })?;

        let at_start = stamps.paths().filter(|path| path.starts_with(&folder)).count();
        if differs && at_start == 0 {
            self.omissions.leave_out(&folder, NESTED_CLONE);
        } else if differs || files != at_start {
            self.suspect_submodules.push(submodule.clone());
        }
        Ok(())
    }
}

/// Whether git would see a change in the submodule's files.
async fn has_changed(submodule: &WorkTree) -> Result<bool> {
    let listing = submodule.context.layout.submodule_listing(&submodule.folder);
    let Some(listing) = file::optional(fs::read(listing))? else { return Ok(true) };
    let start = Arc::new(Index::parse(listing)?);
    let scan = Scan::of(submodule, &start, Arc::clone(&start)).await?;

    let mut files = start.paths.iter().filter(|(_, commit)| commit.is_none());
    let lacks_a_file = files.any(|(path, _)| !scan.present.contains(path));
    let has_more = !scan.changed.is_empty() || !scan.nested.is_empty();
    Ok(lacks_a_file || has_more || !scan.omissions.reasons_to_keep.is_empty())
}
