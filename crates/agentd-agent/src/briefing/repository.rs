//! Where a repository keeps its instructions for agents.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

/// The first of these in a folder counts. The others are as a rule copies of it, or point to it.
const RULES_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];

/// These hold other people's code, whose instructions are not the repository's.
const FOREIGN_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "vendor"];

/// So that a huge tree does not hold up the start. The model is told to look for itself too.
const MOST_FOLDERS: usize = 5000;
const MOST_FOUND: usize = 200;

pub fn rules_in(folder: &Path) -> Option<PathBuf> {
    RULES_FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// The files of instructions below the top of `root`, by their paths from it. The highest first.
pub fn nested_rules(root: &Path) -> Vec<PathBuf> {
    let mut folders = VecDeque::from([PathBuf::new()]);
    let mut found = Vec::new();
    for _ in 0..MOST_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        let mut entries: Vec<_> =
            fs::read_dir(root.join(&folder)).into_iter().flatten().flatten().collect();
        entries.sort_by_cached_key(fs::DirEntry::file_name);

        let has = |name: &&str| entries.iter().any(|entry| entry.file_name() == *name);
        if !folder.as_os_str().is_empty() {
            found.extend(RULES_FILES.into_iter().find(has).map(|name| folder.join(name)));
        }

        let inner = entries.iter().filter(|entry| is_own_folder(entry));
        folders.extend(inner.map(|entry| folder.join(entry.file_name())));
    }
    found.truncate(MOST_FOUND);
    found
}

/// A link is no folder here, so the walk stays in the clone.
fn is_own_folder(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    let is_skipped = [".git", ".claude"].iter().chain(&FOREIGN_FOLDERS).any(|other| name == *other);
    !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir())
}
