//! Saves what the session had not committed in its linked worktrees, each on top of its branch.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use agentd_core::names::SessionId;
use agentd_core::publish::Unfinished;
use agentd_core::repo::session_git;
use agentd_host::{file, tree};
use anyhow::Result;

use super::Saved;
use super::commits::Tip;
use super::git_folder::Worktree;
use super::site::Site;
use super::snapshot::{self, Tree};
use crate::index::Index;

/// Brings the worktree's branch among `tips` up to date. Says what is under way in it.
pub async fn save(
    top: &Site,
    worktree: &Worktree,
    id: SessionId,
    tips: &mut Vec<Tip>,
    saved: &mut Saved,
) -> Result<Option<Unfinished>> {
    let tracked = match &worktree.state.index {
        Some(index) => Index::read(top.git(&[]).env("GIT_INDEX_FILE", index)).await?,
        None => Arc::default(),
    };
    let unfinished = snapshot::unfinished(&worktree.state, &tracked);

    let snapshot = match session_git::in_clone(&top.bench.origin.profile, &worktree.folder) {
        Some(folder) if is_there(&top.root(), folder)? => {
            take_snapshot(&top.inner(folder), worktree, tracked, id, saved).await?
        }
        Some(_) => None,
        None if worktree.snapshot.is_none() => {
            let reason = "this worktree was outside the clone, and gone before it could be saved";
            saved.left_out.add(&worktree.folder.display().to_string(), reason);
            None
        }
        None if worktree.snapshot == worktree.commit => None,
        // It has been verified with the other commits, and is among the tips.
        None => tips.iter().find(|tip| tip.source == worktree.branch).map(|tip| tip.commit.clone()),
    };

    if let Some(commit) = snapshot {
        tips.retain(|tip| tip.source != worktree.branch);
        tips.insert(0, Tip { source: worktree.branch.clone(), commit, is_snapshot: true });
    }
    Ok(unfinished)
}

async fn take_snapshot(
    site: &Site,
    worktree: &Worktree,
    tracked: Arc<Index>,
    id: SessionId,
    saved: &mut Saved,
) -> Result<Option<String>> {
    let head = worktree.commit.as_deref();
    // Without an index nothing was checked out, so no file has been deleted.
    if let Some(head) = head.filter(|_| worktree.state.index.is_some()) {
        site.git(&["read-tree", head]).run().await?;
    }
    let start = Index::read(site.git(&[])).await?;

    let (tree, notes) = snapshot::write_tree(site, start, tracked).await?;
    saved.merge(notes);
    if matches!(tree, Tree::Untouched) {
        return Ok(None);
    }

    let parent = head.zip(snapshot::tree_of(&site.bench, head).await?);
    snapshot::commit(&site.bench, tree, parent, id).await
}

/// Whether `path` leads from `root` to a worktree, and through no link.
fn is_there(root: &Path, path: &Path) -> Result<bool> {
    let mut folder = root.to_owned();
    for name in path {
        folder.push(name);
        match file::optional(fs::symlink_metadata(&folder))? {
            Some(metadata) if metadata.is_dir() => tree::make_accessible(&folder, &metadata)?,
            _ => return Ok(false),
        }
    }
    Ok(file::optional(folder.join(".git").symlink_metadata())?.is_some_and(|it| it.is_file()))
}
