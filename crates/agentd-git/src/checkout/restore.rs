//! Puts an earlier session's saved work into a new session's clone.

use std::path::Path;

use agentd_core::summary::SavedRef;
use anyhow::Result;

use crate::command::Git;
use crate::layout::Layout;

pub async fn restore(layout: &Layout, bundle: &Path, refs: &[SavedRef]) -> Result<()> {
    // LFS files were saved as they are, and unchanged ones are already in place.
    let unbundle = git(layout, &["bundle", "unbundle"]).args([bundle]);
    tokio::try_join!(unbundle.run(), layout.refresh_index())?;

    // Backwards, so that the newest stash ends up on top.
    for saved in refs.iter().rev().filter(|saved| !saved.checked_out) {
        if saved.source.starts_with("refs/") {
            git(layout, &["update-ref", &saved.source, &saved.commit]).run().await?;
        } else {
            store_stash(layout, &saved.commit).await?;
        }
    }

    if let Some(first) = refs.first()
        && first.is_own_branch()
    {
        switch_to(layout, first).await?;
    }
    Ok(())
}

async fn store_stash(layout: &Layout, commit: &str) -> Result<()> {
    let message = git(layout, &["log", "-1", "--format=%<(500,trunc)%s", commit]).text().await?;
    git(layout, &["stash", "store", "-q", "-m", &message, commit]).run().await
}

async fn switch_to(layout: &Layout, saved: &SavedRef) -> Result<()> {
    let checkout = match saved.source.strip_prefix("refs/heads/") {
        Some(branch) => git(layout, &["checkout", "-q", "-f", "-B", branch, &saved.commit]),
        None => git(layout, &["checkout", "-q", "-f", "--detach", &saved.commit]),
    };
    checkout.run().await?;

    if saved.snapshot {
        uncommit(layout).await?;
    }
    Ok(())
}

/// Makes the last commit uncommitted changes again.
pub async fn uncommit(layout: &Layout) -> Result<()> {
    let list = git(layout, &["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
    let parent = git(layout, &["rev-parse", "-q", "--verify", "HEAD^"]).allow_exit(1);
    let (ignored, parent) = tokio::try_join!(list.output(), parent.text())?;

    if parent.is_empty() {
        // It was the first commit of an empty repository.
        git(layout, &["update-ref", "-d", "HEAD"]).run().await?;
        git(layout, &["read-tree", "--empty"]).run().await?;
    } else {
        git(layout, &["reset", "-q", &parent]).run().await?;
    }

    // An ignored file is saved only while the index has it.
    if !ignored.is_empty() {
        let add =
            git(layout, &["add", "-f", "-N", "--pathspec-from-file=-", "--pathspec-file-nul"]);
        add.env("GIT_LITERAL_PATHSPECS", "1").input(ignored).run().await?;
    }
    Ok(())
}

fn git(layout: &Layout, words: &[&str]) -> Git {
    layout.git().args(words)
}
