//! A working tree's files as they are now, as a tree and a commit.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use agentd_core::names::SessionId;
use agentd_core::publish::Unfinished;
use anyhow::Result;

use super::git_folder::TreeState;
use super::site::{Site, terminated};
use super::working_tree::Scan;
use super::{Bench, Saved};
use crate::index::Index;

/// git holds a file in memory several times over to make a patch of it.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub enum Tree {
    /// The same as at the start.
    Untouched,
    Written(String),
}

pub fn unfinished(state: &TreeState, tracked: &Index) -> Option<Unfinished> {
    state.unfinished.or(tracked.has_conflicts.then_some(Unfinished::Conflicts))
}

/// `start` lists the site's own index, and `tracked` the session's.
pub async fn write_tree(
    site: &Site,
    start: Arc<Index>,
    tracked: Arc<Index>,
) -> Result<(Tree, Saved)> {
    let bench = &site.bench;
    let mut scan = Scan::of(site, &start, Arc::clone(&tracked)).await?;

    // The files of a submodule that has become a plain folder are untouched, and yet new to git.
    let adopted = scan.present.iter().filter(|path| !start.paths.contains_key(*path));
    scan.changed.extend(adopted.map(|path| (0, path.into())));
    // Smallest first, so that one huge file does not crowd out the rest. Each is stored twice.
    let mut added = Vec::new();
    scan.changed.sort();
    for (size, path) in scan.changed {
        let stored = bench.stored_bytes.load(Ordering::Relaxed);
        if size > MAX_FILE_BYTES || stored + size > bench.budget / 3 {
            scan.notes.leave_out(&site.in_clone(&path), "a file is too large for the record");
        } else {
            bench.stored_bytes.fetch_add(size, Ordering::Relaxed);
            added.extend(terminated(&path));
        }
        scan.present.insert(path.into_os_string());
    }

    let zero = "0".repeat(if bench.origin.refs.uses_sha256() { 64 } else { 40 });
    let mut edits = Vec::new();
    for (path, commit) in &start.paths {
        let stays = if commit.is_some() {
            tracked.paths.get(path) == Some(commit)
        } else {
            scan.present.contains(path)
        };
        if !stays {
            edits.extend(format!("0 {zero}\t").bytes().chain(terminated(path.as_ref())));
        }
    }
    for (path, commit) in tracked
        .paths
        .iter()
        .filter(|(path, commit)| commit.is_some() && start.paths.get(*path) != Some(commit))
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
            && site
                .git_in_tree(&["update-index", "-z"])
                .args(words)
                .input(input)
                .stream(|_| Ok(()))
                .await?
                .contains("Ignoring path")
        {
            scan.notes.keep("git refuses the name of a file");
        }
    }
    Ok((Tree::Written(site.git(&["write-tree"]).text().await?), scan.notes))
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
