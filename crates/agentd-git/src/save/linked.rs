//! Saves what the session had not committed in its linked worktrees, each on top of its branch.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::publish::Unfinished;
use agentd_core::repo::session_git;
use agentd_host::file;
use anyhow::Result;

use super::commits::Tip;
use super::git_folder::LinkedWorktree;
use super::omissions::Omissions;
use super::snapshot::{self, Parent, Snapshot, Tree};
use super::source::Source;
use super::work_tree::WorkTree;
use crate::index::Index;

/// Brings the worktree's branch among `tips` up to date. Says what is under way in it.
pub async fn save(
    top: &WorkTree,
    worktree: &LinkedWorktree,
    message: &str,
    tips: &mut Vec<Tip>,
    omissions: &mut Omissions,
) -> Result<Option<Unfinished>> {
    let tracked = match &worktree.state.index {
        Some(index) => top.context.read_index(index).await?,
        None => Arc::default(),
    };
    let unfinished = snapshot::unfinished(&worktree.state, &tracked);

    let snapshot = match session_git::in_clone(&top.context.origin.profile, &worktree.folder) {
        Some(folder) if is_there(&top.context.source, folder)? => {
            take_snapshot(&top.inner(folder), worktree, tracked, message, omissions).await?
        }
        Some(_) => None,
        None if worktree.snapshot.is_none() => {
            let reason = "this worktree was outside the clone, and gone before it could be saved";
            omissions.left_out.add(&worktree.folder.display().to_string(), reason);
            None
        }
        None if worktree.snapshot == worktree.commit => None,
        // It has been verified with the other commits, and is among the tips.
        None => match tips.iter().find(|tip| tip.source == worktree.branch) {
            Some(tip) => Some(snapshot::reword(&top.context, &tip.commit, message).await?),
            None => None,
        },
    };

    if let Some(commit) = snapshot {
        tips.retain(|tip| tip.source != worktree.branch);
        tips.insert(0, Tip::snapshot(worktree.branch.clone(), commit));
    }
    Ok(unfinished)
}

async fn take_snapshot(
    work_tree: &WorkTree,
    worktree: &LinkedWorktree,
    tracked: Arc<Index>,
    message: &str,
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

    let snapshot = Snapshot::take(work_tree, &start, tracked, None).await?;
    omissions.merge(snapshot.omissions);
    if matches!(snapshot.tree, Tree::Untouched) {
        return Ok(None);
    }

    let parent = Parent::look_up(&work_tree.context, head).await?;
    snapshot::commit(&work_tree.context, snapshot.tree, parent, message).await
}

/// Whether `path` leads to a worktree, and through no link.
fn is_there(source: &Source, path: &Path) -> Result<bool> {
    let mut folder = PathBuf::new();
    for name in path {
        folder.push(name);
        match file::optional(source.metadata(&folder))? {
            Some(metadata) if metadata.is_dir() => source.make_accessible(&folder, &metadata)?,
            _ => return Ok(false),
        }
    }

    let pointer = file::optional(source.metadata(&folder.join(".git")))?;
    Ok(pointer.is_some_and(|pointer| pointer.is_file()) && source.show_git_folder(path)?)
}
