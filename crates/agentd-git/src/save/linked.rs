//! Saves what the session had not committed in its linked worktrees, each on top of its branch.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use agentd_core::names::SessionId;
use agentd_core::publish::Unfinished;
use agentd_core::repo::session_git;
use agentd_host::{file, tree};
use anyhow::Result;

use super::commits::Tip;
use super::git_folder::LinkedWorktree;
use super::omissions::Omissions;
use super::snapshot::{self, Parent, Snapshot, Tree};
use super::work_tree::WorkTree;
use crate::index::Index;

/// Brings the worktree's branch among `tips` up to date. Says what is under way in it.
pub async fn save(
    top: &WorkTree,
    worktree: &LinkedWorktree,
    id: SessionId,
    tips: &mut Vec<Tip>,
    omissions: &mut Omissions,
) -> Result<Option<Unfinished>> {
    let tracked = match &worktree.state.index {
        Some(index) => top.context.read_index(index).await?,
        None => Arc::default(),
    };
    let unfinished = snapshot::unfinished(&worktree.state, &tracked);

    let snapshot = match session_git::in_clone(&top.context.origin.profile, &worktree.folder) {
        Some(folder) if is_there(&top.root(), folder)? => {
            take_snapshot(&top.inner(folder), worktree, tracked, id, omissions).await?
        }
        Some(_) => None,
        None if worktree.snapshot.is_none() => {
            let reason = "this worktree was outside the clone, and gone before it could be saved";
            omissions.left_out.add(&worktree.folder.display().to_string(), reason);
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
    work_tree: &WorkTree,
    worktree: &LinkedWorktree,
    tracked: Arc<Index>,
    id: SessionId,
    omissions: &mut Omissions,
) -> Result<Option<String>> {
    let head = worktree.commit.as_deref();
    // Without an index nothing was checked out, so no file has been deleted.
    if let Some(head) = head
        && worktree.state.index.is_some()
    {
        work_tree.git(&["read-tree", head]).run().await?;
    }
    let start = Index::read(work_tree.git(&[])).await?;

    let snapshot = Snapshot::take(work_tree, &start, tracked).await?;
    omissions.merge(snapshot.omissions);
    if matches!(snapshot.tree, Tree::Untouched) {
        return Ok(None);
    }

    let parent = Parent::look_up(&work_tree.context, head).await?;
    snapshot::commit(&work_tree.context, snapshot.tree, parent, id).await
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

    let pointer = file::optional(folder.join(".git").symlink_metadata())?;
    Ok(pointer.is_some_and(|pointer| pointer.is_file()))
}
