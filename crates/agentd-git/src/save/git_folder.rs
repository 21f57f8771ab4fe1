//! Reads the session's `.git` without git: regular files only, each within a limit.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentd_core::names::GitRef;
use agentd_core::publish::Unfinished;
use agentd_core::repo::session_git::{self, MAX_RULES_BYTES, SNAPSHOT_FILE};
use agentd_host::tree::Entry;
use anyhow::{Context, Result, bail, ensure};

use super::context::SaveContext;
use super::limits::{MAX_ENTRIES, is_too_deep};
use super::omissions::Omissions;
use super::reflog;
use super::source::Source;
use crate::refs::is_object_id;

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 4096;
const MAX_WORKTREES: usize = 100;

const OBJECTS: &str = "objects";

#[derive(Default)]
pub struct GitFolder {
    pub main: TreeState,
    pub worktrees: Vec<LinkedWorktree>,
    /// Branches and tags by full name.
    pub refs: BTreeMap<String, String>,
    /// Newest first.
    pub stashes: Vec<String>,
    /// Commits that were made on a detached HEAD, which then moved away.
    pub left_behind: BTreeSet<String>,
    /// The repositories, by their path in the clone, that have a sound `info/exclude`.
    pub with_excludes: BTreeSet<PathBuf>,
    pub omissions: Omissions,
}

impl GitFolder {
    /// Makes sure that a ref leads to all of the worktree's commits.
    fn add_worktree(&mut self, folder: PathBuf, mut state: TreeState) {
        let head = state.head.as_deref().unwrap_or_default();
        let named = head.strip_prefix("ref: ");
        let commit = match named {
            Some(name) => self.refs.get(name).cloned(),
            None => is_object_id(head).then(|| head.to_owned()),
        };

        let is_shared = self.main.head == state.head
            || self.worktrees.iter().any(|other| other.state.head == state.head);
        let branch = match named.and_then(checked_name) {
            Some(name) if name.starts_with("refs/heads/") && !is_shared => name.to_owned(),
            _ => self.free_name(&format!("worktree-{}", self.worktrees.len() + 1)),
        };

        let snapshot = state.snapshot.take().filter(|id| is_object_id(id));
        if let Some(tip) = snapshot.as_ref().or(commit.as_ref()) {
            self.refs.insert(branch.clone(), tip.clone());
        }
        self.worktrees.push(LinkedWorktree { state, folder, branch, commit, snapshot });
    }

    /// A branch that the session does not have. Its parent session may have left one so named.
    pub fn free_name(&self, subject: &str) -> String {
        let mut name = format!("refs/heads/{subject}");
        let mut count = 1;
        while self.refs.contains_key(&name) {
            count += 1;
            name = format!("refs/heads/{subject}-{count}");
        }
        name
    }
}

/// What git keeps for each working tree.
#[derive(Default)]
pub struct TreeState {
    /// The content of `HEAD`: `ref: NAME`, or a commit id.
    pub head: Option<String>,
    /// Our name for its index, unless that is still the start's.
    pub index: Option<PathBuf>,
    pub unfinished: Option<Unfinished>,
    gitdir: String,
    snapshot: Option<String>,
}

pub struct LinkedWorktree {
    pub state: TreeState,
    /// In the container.
    pub folder: PathBuf,
    /// The ref that its work is saved as. One is made up for a detached HEAD.
    pub branch: String,
    pub commit: Option<String>,
    /// The commit of all its files that init made, if it is outside the clone.
    pub snapshot: Option<String>,
}

/// Also puts the session's new object files into `scratch/unverified`.
pub fn read(context: &SaveContext) -> Result<GitFolder> {
    let (source, root) = (&*context.source, Path::new(".git"));
    let metadata = source.metadata(root)?;
    ensure!(metadata.is_dir(), "it is no longer a folder");
    source.make_accessible(root, &metadata)?;

    let mut reader = Reader::default();
    // git writes an object before the ref that leads to it, so this order misses none.
    reader.walk(context, Path::new(""))?;
    if reader.has_objects {
        reader.walk(context, Path::new(OBJECTS))?;
    }
    Ok(reader.finish(context))
}

/// An entry of `.git`.
struct GitEntry<'a> {
    source: &'a Source,
    path: PathBuf,
    metadata: Metadata,
}

impl GitEntry<'_> {
    fn in_clone(&self) -> PathBuf {
        Path::new(".git").join(&self.path)
    }

    fn check(&self, max_bytes: u64) -> Result<()> {
        let path = self.path.display();
        ensure!(self.metadata.is_file(), "{path} is not a regular file");
        ensure!(self.metadata.len() <= max_bytes, "{path} is too large");
        Ok(())
    }

    fn text(&self, max_bytes: u64) -> Result<String> {
        self.check(max_bytes)?;
        let bytes = self.source.read(&self.in_clone(), max_bytes);
        let bytes = bytes.with_context(|| format!("cannot read {}", self.path.display()))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn line(&self) -> Result<String> {
        Ok(self.text(MAX_LINE_BYTES)?.trim().to_owned())
    }

    fn fetch(&self, target: &Path) -> Result<()> {
        Ok(self.source.fetch(&self.in_clone(), target)?)
    }
}

#[derive(Default)]
struct Reader {
    folder: GitFolder,
    /// By the worktree's name. The main one has none.
    trees: BTreeMap<PathBuf, TreeState>,
    packed: BTreeMap<String, String>,
    autostashes: Vec<String>,
    entries: usize,
    has_objects: bool,
}

impl Reader {
    /// `folder` is in `.git`. The objects are left for a walk of their own.
    fn walk(&mut self, context: &SaveContext, folder: &Path) -> Result<()> {
        let source = &*context.source;
        // The walk takes only I/O errors, so ours waits here.
        let mut failure = None;
        let walked = source.walk(&Path::new(".git").join(folder), |Entry { path, metadata }| {
            let entry = GitEntry { source, path: folder.join(path), metadata };
            let is_objects = entry.path == Path::new(OBJECTS) && entry.metadata.is_dir();
            self.has_objects |= is_objects;

            failure = self.visit(context, &entry).err();
            if failure.is_some() { Err(std::io::ErrorKind::Other.into()) } else { Ok(!is_objects) }
        });
        failure.map_or(walked.map_err(Into::into), Err)
    }

    fn visit(&mut self, context: &SaveContext, entry: &GitEntry) -> Result<()> {
        let GitEntry { source, path, metadata } = entry;
        self.entries += 1;
        ensure!(
            self.entries <= MAX_ENTRIES && !is_too_deep(path),
            "it has too many files or levels"
        );
        source.make_accessible(&entry.in_clone(), metadata)?;

        let parts: Vec<&[u8]> = path.iter().map(OsStrExt::as_bytes).collect();
        match parts[..] {
            [b"reftable"] => bail!("its refs were moved into a reftable"),
            _ if metadata.is_dir() => Ok(()),
            [b"worktrees", name, ref rest @ ..] => self.read_of_tree(context, entry, name, rest),
            _ => {
                self.read_of_tree(context, entry, b"", &parts)?;
                self.read_shared(context, entry, &parts)
            }
        }
    }

    /// `parts` is the file's path in the folder of the working tree `name`.
    fn read_of_tree(
        &mut self,
        context: &SaveContext,
        entry: &GitEntry,
        name: &[u8],
        parts: &[&[u8]],
    ) -> Result<()> {
        ensure!(self.trees.len() <= MAX_WORKTREES, "it has too many worktrees");
        let state = self.trees.entry(OsStr::from_bytes(name).into()).or_default();
        state.unfinished = state.unfinished.max(sign_of_unfinished(parts));

        match parts {
            [b"HEAD"] => state.head = Some(entry.line()?),
            [b"gitdir"] => state.gitdir = entry.line()?,
            [file] if *file == SNAPSHOT_FILE.as_bytes() => state.snapshot = Some(entry.line()?),
            [b"index"] if !context.stamps.is_unchanged(&entry.in_clone(), &entry.metadata) => {
                entry.check(MAX_FILE_BYTES)?;
                let link = context.scratch(&format!("session-index-{}", self.entries));
                entry.fetch(&link)?;
                state.index = Some(link);
            }
            [b"logs", b"HEAD"] => {
                self.folder.left_behind.extend(reflog::left_behind(&entry.text(MAX_FILE_BYTES)?))
            }
            // A rebase or a merge that stopped half way keeps the uncommitted changes only here.
            [b"rebase-merge" | b"rebase-apply", b"autostash"] | [b"MERGE_AUTOSTASH"] => {
                self.autostashes.push(entry.line()?)
            }
            _ => {}
        }
        Ok(())
    }

    /// The files that all working trees share.
    fn read_shared(
        &mut self,
        context: &SaveContext,
        entry: &GitEntry,
        parts: &[&[u8]],
    ) -> Result<()> {
        let (path, in_clone) = (&entry.path, entry.in_clone());
        match parts {
            [b"packed-refs"] => {
                let text = entry.text(MAX_FILE_BYTES)?;
                let refs = text.lines().filter_map(|line| line.split_once(' '));
                self.packed.extend(refs.map(|(id, name)| (name.to_owned(), id.to_owned())));
            }
            [b"refs", b"heads" | b"tags", _, ..] | [b"refs", b"stash"]
                if !path.to_string_lossy().ends_with(".lock") =>
            {
                self.folder.refs.insert(path.to_string_lossy().into_owned(), entry.line()?);
            }
            [b"logs", b"refs", b"stash"] => {
                let text = entry.text(MAX_FILE_BYTES)?;
                let ids = text.lines().rev().filter_map(|line| line.split(' ').nth(1));
                self.folder.stashes = ids.map(str::to_owned).collect();
            }
            [b"info", b"exclude"] | [b"modules", .., b"info", b"exclude"] => {
                entry.check(MAX_RULES_BYTES)?;
                self.folder.with_excludes.extend(in_clone.ancestors().nth(2).map(Path::to_owned));
            }
            _ if context.stamps.is_unchanged(&in_clone, &entry.metadata) => {}
            [b"objects", group, name] if is_object_file(group, name) => {
                entry.check(u64::MAX)?;
                entry.fetch(&context.scratch("unverified").join(path.strip_prefix(OBJECTS)?))?;
            }
            // An object's name is its content's hash, so an old name holds no new work.
            _ if context.stamps.has(&in_clone) => {}
            [b"lfs", b"objects", ..] => {
                self.folder.omissions.leave_out(&in_clone, "a bundle cannot hold new LFS objects")
            }
            [b"modules", ..] if parts.contains(&&b"objects"[..]) => {
                self.folder.omissions.keep_submodule_repositories()
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self, context: &SaveContext) -> GitFolder {
        let Self { mut folder, mut trees, packed: mut refs, mut autostashes, .. } = self;
        folder.main = trees.remove(Path::new("")).unwrap_or_default();
        let is_sound = |value: &String| is_object_id(value) || value.starts_with("ref: ");
        if folder.main.head.is_none() || !folder.refs.values().all(is_sound) {
            folder.omissions.keep_checkout("a ref is damaged, so some commits may be missing");
        }
        refs.append(&mut folder.refs);

        if let Some(newest) = refs.remove("refs/stash")
            && !folder.stashes.contains(&newest)
        {
            folder.stashes.insert(0, newest);
        }
        folder.stashes.append(&mut autostashes);
        folder.stashes.retain(|id| is_object_id(id));

        refs.retain(|name, id| {
            (name.starts_with("refs/heads/") || name.starts_with("refs/tags/")) && is_object_id(id)
        });
        folder.refs = refs;

        for (name, state) in trees.into_iter().filter(|(_, state)| state.head.is_some()) {
            let path = session_git::worktree_folder(&context.origin.profile, &name, &state.gitdir);
            folder.add_worktree(path, state);
        }
        folder
    }
}

/// By these files git itself knows what is under way.
fn sign_of_unfinished(parts: &[&[u8]]) -> Option<Unfinished> {
    match parts {
        [b"rebase-merge", _] | [b"rebase-apply", b"rebasing"] => Some(Unfinished::Rebase),
        [b"rebase-apply", b"applying"] => Some(Unfinished::Am),
        [b"MERGE_HEAD"] => Some(Unfinished::Merge),
        [b"CHERRY_PICK_HEAD"] => Some(Unfinished::CherryPick),
        [b"REVERT_HEAD"] => Some(Unfinished::Revert),
        [b"sequencer", b"todo"] => Some(Unfinished::Sequence),
        _ => None,
    }
}

/// A loose object or a pack. `info/alternates`, which could name any folder of the host, is
/// neither.
fn is_object_file(group: &[u8], name: &[u8]) -> bool {
    match group {
        b"pack" => name.ends_with(b".pack") || name.ends_with(b".idx"),
        _ => group.len() == 2 && group.iter().chain(name).all(u8::is_ascii_hexdigit),
    }
}

/// A ref's name, if it is safe to pass on.
pub fn checked_name(name: &str) -> Option<&str> {
    name.parse::<GitRef>().is_ok().then_some(name)
}
