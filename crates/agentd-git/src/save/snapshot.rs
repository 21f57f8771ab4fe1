//! The clone's files as they are now, as a tree and a commit.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use agentd_core::names::SessionId;
use agentd_host::blocking;
use agentd_host::tree::Entry;
use anyhow::Result;

use super::git_folder::GitFolder;
use super::working_tree::{Index, Scan};
use super::{Bench, Saved};
use crate::command::Git;

/// git holds a file in memory several times over to make a patch of it.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub enum Tree {
    /// The same as at the start.
    Untouched,
    Written(String),
}

pub async fn list_index(git: Git) -> Result<Arc<Index>> {
    let listing = git.args(["ls-files", "--stage", "-t", "-z"]).output().await?;
    blocking(move || Index::parse(&listing).map(Arc::new)).await
}

/// `start` is the index as it was before the session.
pub async fn write_tree(
    bench: &Bench,
    folder: &GitFolder,
    start: Arc<Index>,
) -> Result<(Tree, Saved)> {
    let tracked = match folder.has_own_index {
        true => {
            list_index(bench.git(&[]).env("GIT_INDEX_FILE", bench.scratch("session-index"))).await?
        }
        false => Arc::clone(&start),
    };
    let owned = bench.clone();
    let mut scan = blocking(move || Scan::start(owned, tracked)).await?;
    while !scan.untracked.is_empty() {
        let wanted = without_ignored(bench, std::mem::take(&mut scan.untracked)).await?;
        scan = blocking(move || scan.include(wanted)).await?;
    }

    // The files of a submodule that has become a plain folder are untouched, and yet new to git.
    let adopted = scan.present.iter().filter(|path| !start.0.contains_key(*path));
    scan.changed.extend(adopted.map(|path| (0, path.into())));
    // Smallest first, so that one huge file does not crowd out the rest. Each is stored twice.
    let (mut added, mut bytes) = (Vec::new(), 0u64);
    scan.changed.sort();
    for (size, path) in scan.changed {
        bytes = bytes.saturating_add(size);
        if size > MAX_FILE_BYTES || bytes > bench.budget / 3 {
            scan.notes.leave_out(&path, "a file is too large for the record");
        } else {
            added.extend(terminated(&path));
        }
        scan.present.insert(path.into_os_string());
    }
    let zero = "0".repeat(if bench.origin.refs.uses_sha256() { 64 } else { 40 });
    let mut edits = Vec::new();
    for (path, commit) in &start.0 {
        let stays = if commit.is_some() {
            scan.tracked.0.get(path) == Some(commit)
        } else {
            scan.present.contains(path)
        };
        if !stays {
            edits.extend(format!("0 {zero}\t").bytes().chain(terminated(path.as_ref())));
        }
    }
    for (path, commit) in scan
        .tracked
        .0
        .iter()
        .filter(|(path, commit)| commit.is_some() && start.0.get(*path) != Some(commit))
    {
        edits.extend(
            format!("160000 {}\t", commit.as_deref().unwrap_or_default())
                .bytes()
                .chain(terminated(path.as_ref())),
        );
    }
    if edits.is_empty() && added.is_empty() {
        return Ok((Tree::Untouched, scan.notes));
    }
    for (words, input) in
        [(&["--index-info"][..], edits), (&["--add", "--replace", "--stdin"][..], added)]
    {
        if !input.is_empty()
            && bench
                .git_in_clone(&["update-index", "-z"])
                .args(words)
                .input(input)
                .stream(|_| Ok(()))
                .await?
                .contains("Ignoring path")
        {
            scan.notes.keep("git refuses the name of a file");
        }
    }
    Ok((Tree::Written(bench.git(&["write-tree"]).text().await?), scan.notes))
}

fn terminated(path: &Path) -> impl Iterator<Item = u8> {
    path.as_os_str().as_bytes().iter().copied().chain([0])
}

async fn without_ignored(bench: &Bench, mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
    // Behind "./", a name that starts with a colon is still just a name.
    let asked: Vec<u8> = entries
        .iter()
        .flat_map(|entry| b"./".iter().copied().chain(terminated(&entry.path)))
        .collect();
    let git = bench
        .git_in_clone(&["check-ignore", "--no-index", "--stdin", "-z"])
        .setting("core.excludesFile", bench.scratch("exclude"));
    let answer = git.env("GIT_FLUSH", "0").input(asked).allow_exit(1).output().await?;
    let ignored: HashSet<&[u8]> =
        answer.split(|byte| *byte == 0).filter_map(|path| path.strip_prefix(b"./")).collect();
    entries.retain(|entry| !ignored.contains(entry.path.as_os_str().as_bytes()));
    Ok(entries)
}

pub async fn tree_of(bench: &Bench, commit: Option<&str>) -> Result<Option<String>> {
    let Some(commit) = commit else { return Ok(None) };
    bench.git(&["rev-parse", &format!("{commit}^{{tree}}")]).text().await.map(Some)
}

/// A commit of `tree` on top of `parent`, a commit with its tree, unless that is the same tree.
pub async fn commit(
    bench: &Bench,
    tree: Tree,
    parent: Option<(&str, String)>,
    id: SessionId,
) -> Result<Option<String>> {
    let (head, committed_tree) = parent.unzip();
    let tree = match tree {
        Tree::Untouched if head == bench.origin.target.commit.as_deref() => return Ok(None),
        Tree::Untouched => bench.git(&["write-tree"]).text().await?,
        Tree::Written(tree) => tree,
    };
    if committed_tree.as_ref() == Some(&tree) {
        return Ok(None);
    }
    let message = format!("Save what session {id} had not committed");
    let git = bench.git(&["commit-tree", "-m", &message, &tree]);
    git.args(head.into_iter().flat_map(|head| ["-p", head]))
        .setting("user.name", "agentd")
        .setting("user.email", "agentd@agentd.invalid")
        .text()
        .await
        .map(Some)
}
