//! One working tree in the clone: the main one, a linked worktree or a submodule.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::repo::session_git::{self, MAX_RULES_BYTES};
use agentd_host::blocking;
use agentd_host::tree::Entry;
use anyhow::Result;

use super::context::SaveContext;
use super::git_folder::GitFolder;
use super::source::Source;
use crate::command::Git;
use crate::index::terminated;

#[derive(Clone)]
pub struct WorkTree {
    pub context: SaveContext,
    /// From the clone's top. No part of it is a link.
    pub folder: PathBuf,
    /// The folders of the linked worktrees, each of which is saved by itself.
    worktrees: Arc<HashSet<PathBuf>>,
    pub git_folder: Arc<GitFolder>,
    /// Its repository, from the clone's top.
    git_dir: PathBuf,
    /// Our own index for it.
    index: PathBuf,
}

impl WorkTree {
    /// The main working tree. Its index is the start's.
    pub fn top(context: SaveContext, git_folder: GitFolder) -> Self {
        let worktrees = git_folder
            .worktrees
            .iter()
            .filter_map(|linked| session_git::in_clone(&context.origin.profile, &linked.folder))
            .map(Path::to_owned)
            .collect();
        Self {
            folder: PathBuf::new(),
            worktrees: Arc::new(worktrees),
            git_folder: Arc::new(git_folder),
            git_dir: ".git".into(),
            index: context.scratch("index"),
            context,
        }
    }

    /// Another working tree of the same repository, at `path` in this one. Its index is empty.
    pub fn inner(&self, path: &Path) -> Self {
        Self { folder: self.folder.join(path), index: self.context.new_file(), ..self.clone() }
    }

    pub fn submodule(&self, path: &Path) -> Self {
        let work_tree = self.inner(path);
        let pointer = self.context.source.read(&work_tree.folder.join(".git"), 4096);
        let pointer = pointer.unwrap_or_default();

        let pointer = String::from_utf8_lossy(&pointer);
        let git_dir =
            session_git::follow(&work_tree.folder, pointer.trim().trim_start_matches("gitdir: "));
        Self { git_dir, ..work_tree }
    }

    pub fn is_top(&self) -> bool {
        self.folder.as_os_str().is_empty()
    }

    /// Where git sees the tree.
    pub fn root(&self) -> PathBuf {
        self.context.source.top_for_git().join(&self.folder)
    }

    /// Lets git see the files and links at `paths`. Returns those that are still there.
    pub async fn show_git(&self, paths: Vec<PathBuf>) -> io::Result<Vec<PathBuf>> {
        self.retain_shown(paths, |source, folder, path| source.show_git(&folder.join(path))).await
    }

    async fn retain_shown<T: Send + 'static>(
        &self,
        all: Vec<T>,
        show: fn(&Source, &Path, &T) -> io::Result<bool>,
    ) -> io::Result<Vec<T>> {
        if !self.context.source.is_live() {
            return Ok(all);
        }

        let (source, folder) = (Arc::clone(&self.context.source), self.folder.clone());
        blocking(move || {
            let mut shown = Vec::new();
            for item in all {
                if show(&source, &folder, &item)? {
                    shown.push(item);
                }
            }
            Ok(shown)
        })
        .await
    }

    /// A path in this tree, from the clone's top.
    pub fn in_clone<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        if self.is_top() { path.into() } else { self.folder.join(path).into() }
    }

    pub fn is_worktree(&self, path: &Path) -> bool {
        self.worktrees.contains(&*self.in_clone(path))
    }

    pub fn git(&self, words: &[&str]) -> Git {
        self.context.git(words).env("GIT_INDEX_FILE", &self.index)
    }

    /// For the commands that get paths of the tree, each of which has been looked at.
    pub fn git_in_tree(&self, words: &[&str]) -> Git {
        self.git(words).in_tree(&self.root())
    }

    pub async fn without_ignored(&self, entries: Vec<Entry>) -> Result<Vec<Entry>> {
        // Some rules are for folders only. No file's content matters yet.
        let showing = self.retain_shown(entries, |source, folder, Entry { path, metadata }| {
            let innermost = if metadata.is_dir() { Some(&**path) } else { path.parent() };
            source.show_git_folder(&folder.join(innermost.unwrap_or(path)))
        });
        let mut entries = showing.await?;

        // Behind "./", a name that starts with a colon is still just a name.
        let asked: Vec<u8> = entries
            .iter()
            .flat_map(|entry| b"./".iter().copied().chain(terminated(&entry.path)))
            .collect();
        let git = self
            .git_in_tree(&["check-ignore", "--no-index", "--stdin", "-z"])
            .setting("core.excludesFile", self.file_of_rules()?);
        let answer = git.env("GIT_FLUSH", "0").input(asked).allow_exit(1).output().await?;

        let ignored: HashSet<&[u8]> =
            answer.split(|byte| *byte == 0).filter_map(|path| path.strip_prefix(b"./")).collect();
        entries.retain(|entry| !ignored.contains(entry.path.as_os_str().as_bytes()));
        Ok(entries)
    }

    /// The rules that are in no `.gitignore`. The repository's come last, so that they win.
    fn file_of_rules(&self) -> Result<PathBuf> {
        let path = self.index.with_extension("rules");
        if path.exists() {
            return Ok(path);
        }

        let mut rules = [&self.context.outer_rules[..], b"\n"].concat();
        if self.git_folder.with_excludes.contains(&self.git_dir) {
            let own = self.git_dir.join("info/exclude");
            rules.extend(self.context.source.read(&own, MAX_RULES_BYTES)?);
        }
        fs::write(&path, rules)?;
        Ok(path)
    }
}
