//! Finds what differs between the clone's files and their stamps.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_host::tree::{self, Entry};

use super::{Bench, MAX_ENTRIES, Saved, is_too_deep};
use crate::workspace::RUNA_LINK;

/// git reads these whole.
const RULE_FILES: [&str; 2] = [".gitignore", ".gitattributes"];
const MAX_RULE_FILE_BYTES: u64 = 10 << 20;

const IN_SUBMODULE: &str = "a bundle cannot hold changes in a submodule";
const NESTED_CLONE: &str = "a bundle cannot hold a nested clone";

/// The paths of an index. A submodule comes with its commit.
#[derive(Default)]
pub struct Index(pub BTreeMap<OsString, Option<String>>);

impl Index {
    /// Reads the output of `ls-files --stage -t -z`.
    pub fn parse(listing: &[u8]) -> anyhow::Result<Self> {
        let entry = |line: &[u8]| {
            anyhow::ensure!(!line.starts_with(b"S"), "the clone is a sparse checkout");
            let (fields, path) =
                line.split_at(line.iter().position(|byte| *byte == b'\t').map_or(0, |tab| tab + 1));
            let commit = fields.get(2..).and_then(|fields| fields.strip_prefix(b"160000 "));
            let commit = commit
                .and_then(|rest| Some(str::from_utf8(rest).ok()?.split(' ').next()?.to_owned()));
            Ok((OsStr::from_bytes(path).to_owned(), commit))
        };
        listing
            .split(|byte| *byte == 0)
            .filter(|line| !line.is_empty())
            .map(entry)
            .collect::<anyhow::Result<_>>()
            .map(Self)
    }

    fn has_files_under(&self, folder: &Path) -> bool {
        let prefix = folder.join("").into_os_string();
        self.0
            .range(prefix.clone()..)
            .next()
            .is_some_and(|(path, _)| path.as_bytes().starts_with(prefix.as_bytes()))
    }
}

pub struct Scan {
    bench: Bench,
    /// The session's index. What it lists is work, even if an ignore rule matches.
    pub tracked: Arc<Index>,
    entries: usize,
    /// Files and links to hand to git, with their sizes.
    pub changed: Vec<(u64, PathBuf)>,
    /// Files and links that git is not to remove.
    pub present: HashSet<OsString>,
    /// What git has yet to be asked about.
    pub untracked: Vec<Entry>,
    pub notes: Saved,
}

impl Scan {
    pub fn start(bench: Bench, tracked: Arc<Index>) -> io::Result<Self> {
        let present = HashSet::with_capacity(tracked.0.len());
        let mut scan = Self {
            bench,
            tracked,
            entries: 0,
            changed: Vec::new(),
            present,
            untracked: Vec::new(),
            notes: Saved::default(),
        };
        scan.enter(Path::new(""))?;
        Ok(scan)
    }

    /// Takes in untracked entries that git does not ignore. Folders among them bring more.
    pub fn include(mut self, entries: Vec<Entry>) -> io::Result<Self> {
        for entry in entries {
            let path = entry.path.clone();
            if self.take(entry)? {
                self.enter(&path)?;
            }
        }
        Ok(self)
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        let root = self.bench.workspace.repo().join(folder);
        tree::walk_on_all_cores(&root, |Entry { path, metadata }| {
            self.meet(Entry { path: folder.join(path), metadata })
        })
    }

    /// Says whether to enter it now.
    fn meet(&mut self, entry: Entry) -> io::Result<bool> {
        self.count()?;
        let Entry { path, metadata } = &entry;
        let name = path.file_name().unwrap_or_default();
        if path.as_os_str() == ".git" || (path.as_os_str() == RUNA_LINK && metadata.is_symlink()) {
            return Ok(false);
        }
        if path.as_os_str() == RUNA_LINK {
            self.notes.leave_out(
                path,
                "the link .runa was replaced, so what was written there missed the record",
            );
            return Ok(false);
        }
        if name == ".git" {
            self.notes.leave_out(path, NESTED_CLONE);
            return Ok(false);
        }
        if RULE_FILES.iter().any(|rules| name == *rules)
            && !metadata.is_dir()
            && !metadata.is_symlink()
        {
            self.make_harmless(&entry)?;
        }
        match self.tracked.0.get(path.as_os_str()) {
            Some(Some(_)) if metadata.is_dir() => self.compare_submodule(&entry).map(|()| false),
            Some(_) if !metadata.is_dir() => self.take(entry),
            _ if metadata.is_dir() && self.tracked.has_files_under(path) => self.take(entry),
            _ => {
                self.untracked.push(entry);
                Ok(false)
            }
        }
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
        let full = self.bench.workspace.repo().join(path);
        match metadata.is_file() {
            false => fs::remove_file(full),
            true if metadata.len() > MAX_RULE_FILE_BYTES => {
                Err(io::Error::other(format!("{} is too large", path.display())))
            }
            true => tree::make_accessible(&full, metadata),
        }
    }

    /// Counts the entry as part of the work. Says whether it is a folder to enter.
    fn take(&mut self, Entry { path, metadata }: Entry) -> io::Result<bool> {
        if self.bench.stamps.is_unchanged(&path, &metadata) {
            self.present.insert(path.into_os_string());
        } else if is_too_deep(&path) {
            self.notes.leave_out(&path, "a path is too deep or too long");
        } else if metadata.is_dir() || metadata.is_file() || metadata.is_symlink() {
            tree::make_accessible(&self.bench.workspace.repo().join(&path), &metadata)?;
            self.changed.extend((!metadata.is_dir()).then_some((metadata.len(), path)));
            return Ok(metadata.is_dir());
        } else {
            self.notes
                .left_out
                .add(&format!("repo/{}", path.display()), "not a file, a link or a folder");
        }
        Ok(false)
    }

    fn compare_submodule(&mut self, Entry { path: folder, metadata }: &Entry) -> io::Result<()> {
        let (root, stamps) = (self.bench.workspace.repo().join(folder), self.bench.stamps.clone());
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
        let at_start = stamps.paths().filter(|path| path.starts_with(folder)).count();
        if differs || same != at_start {
            self.notes.leave_out(folder, if at_start == 0 { NESTED_CLONE } else { IN_SUBMODULE });
        }
        Ok(())
    }
}
