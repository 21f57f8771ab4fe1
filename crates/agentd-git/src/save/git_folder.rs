//! Reads the session's `.git` without git: regular files only, each within a limit.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentd_core::names::GitRef;
use agentd_host::{file, tree};
use anyhow::{Context, Result, ensure};

use super::{Bench, MAX_ENTRIES, Saved, is_too_deep};
use crate::refs::is_object_id;

const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct GitFolder {
    /// The content of `HEAD`: `ref: NAME`, or a commit id.
    pub head: Option<String>,
    /// Branches and tags by full name.
    pub refs: BTreeMap<String, String>,
    /// Newest first.
    pub stashes: Vec<String>,
    /// Whether `scratch/session-index` holds an index that differs from the start's.
    pub has_own_index: bool,
    pub notes: Saved,
}

/// Also links the session's new object files into `scratch/unverified`, and copies its ignore
/// rules.
pub fn read(bench: &Bench) -> Result<GitFolder> {
    let root = bench.workspace.repo().join(".git");
    let metadata = fs::symlink_metadata(&root)?;
    ensure!(metadata.is_dir(), "it is no longer a folder");
    tree::make_accessible(&root, &metadata)?;
    let (mut folder, mut packed, mut entries) = (GitFolder::default(), BTreeMap::new(), 0);
    let mut set_aside = Vec::new();
    let mut visit = |tree::Entry { path, metadata }| -> Result<bool> {
        entries += 1;
        ensure!(entries <= MAX_ENTRIES && !is_too_deep(&path), "it has too many files or levels");
        let (full, in_repo) = (root.join(&path), Path::new(".git").join(&path));
        let is_new = !bench.stamps.is_unchanged(&in_repo, &metadata);
        tree::make_accessible(&full, &metadata)?;
        let bytes = || file::read_at_most(file::open_regular(&full)?, MAX_FILE_BYTES);
        let text = || {
            bytes()
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let parts: Vec<&[u8]> = path.iter().map(OsStrExt::as_bytes).collect();
        match parts[..] {
            [b"reftable"] => anyhow::bail!("its refs were moved into a reftable"),
            _ if metadata.is_dir() => {}
            [b"HEAD"] => folder.head = Some(text()?.trim().to_owned()),
            [b"packed-refs"] => packed.extend(
                text()?
                    .lines()
                    .filter_map(|line| line.split_once(' '))
                    .map(|(id, name)| (name.to_owned(), id.to_owned())),
            ),
            [b"refs", b"heads" | b"tags", _, ..] | [b"refs", b"stash"]
                if !path.to_string_lossy().ends_with(".lock") =>
            {
                ensure!(metadata.len() < 4096, "{} is not a ref", path.display());
                folder.refs.insert(path.to_string_lossy().into_owned(), text()?.trim().to_owned());
            }
            [b"logs", b"refs", b"stash"] => {
                folder.stashes = text()?
                    .lines()
                    .rev()
                    .filter_map(|line| Some(line.split(' ').nth(1)?.to_owned()))
                    .collect()
            }
            // A rebase or a merge that stopped half way keeps the uncommitted changes only here.
            [.., b"rebase-merge" | b"rebase-apply", b"autostash"] | [.., b"MERGE_AUTOSTASH"]
                if parts[0] != b"modules" =>
            {
                set_aside.push(text()?.trim().to_owned());
            }
            [b"worktrees", _, b"HEAD"] => {
                let name = format!("refs/heads/worktree-{entries}");
                packed.extend(
                    Some(text()?.trim().to_owned())
                        .filter(|id| is_object_id(id))
                        .map(|id| (name, id)),
                );
            }
            [b"info", b"exclude"] => fs::write(bench.scratch("exclude"), text()?)?,
            _ if !is_new => {}
            [b"index"] => {
                fs::write(
                    bench.scratch("session-index"),
                    bytes().context("cannot read the index")?,
                )?;
                folder.has_own_index = true;
            }
            [b"objects", group, name] if is_object_file(group, name) => {
                ensure!(metadata.is_file(), "{} is not a regular file", path.display());
                let link = bench.scratch("unverified").join(path.strip_prefix("objects")?);
                link.parent().map(fs::create_dir_all).transpose()?;
                fs::hard_link(&full, link)?;
            }
            [b"lfs", b"objects", ..] => {
                folder.notes.leave_out(&in_repo, "a bundle cannot hold new LFS objects")
            }
            [b"modules", ..] if parts.contains(&&b"objects"[..]) => {
                folder.notes.keep("a bundle cannot hold changes in a submodule")
            }
            _ => {}
        }
        Ok(true)
    };
    tree::walk(&root, |entry| {
        visit(entry).map_err(|error| std::io::Error::other(format!("{error:#}")))
    })?;
    if folder.head.is_none()
        || folder.refs.values().any(|id| !is_object_id(id) && !id.starts_with("ref: "))
    {
        folder.notes.keep("a ref is damaged, so some commits may be missing");
    }
    packed.append(&mut folder.refs);
    if let Some(newest) = packed.remove("refs/stash").filter(|id| !folder.stashes.contains(id)) {
        folder.stashes.insert(0, newest);
    }
    folder.stashes.append(&mut set_aside);
    folder.stashes.retain(|id| is_object_id(id));
    packed.retain(|name, id| {
        (name.starts_with("refs/heads/") || name.starts_with("refs/tags/")) && is_object_id(id)
    });
    folder.refs = packed;
    Ok(folder)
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
