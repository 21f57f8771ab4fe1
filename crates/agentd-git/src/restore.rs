//! Bringing saved work back: into a new session's clone, or into the user's own.

use std::path::Path;

use agentd_core::summary::{SavedRef, Summary};
use agentd_host::{blocking, tree};
use anyhow::{Context, Result, bail, ensure};

use crate::cache::{MIRROR, folder_name};
use crate::command::Git;
use crate::mirror::Mirror;
use crate::workspace::Workspace;

impl Workspace {
    /// Puts branches, stashes and uncommitted changes back where an earlier session had them.
    /// They count as this session's work too, so its bundle is whole on its own.
    pub async fn restore(
        &self,
        bundle: &Path,
        refs: &[SavedRef],
        owner: Option<(u32, u32)>,
    ) -> Result<()> {
        // LFS files were saved as they are, and unchanged ones are already in place.
        let git = |words: &[&str]| self.git().args(words);
        git(&["bundle", "unbundle"]).args([bundle]).run().await?;
        for SavedRef { source, commit, .. } in refs.iter().rev().filter(|saved| !saved.checked_out)
        {
            match source.starts_with("refs/") {
                true => git(&["update-ref", source, commit]).run().await?,
                false => {
                    let message =
                        git(&["log", "-1", "--format=%<(500,trunc)%s", commit]).text().await?;
                    git(&["stash", "store", "-q", "-m", &message, commit]).run().await?
                }
            }
        }
        if let Some(SavedRef { source, commit, snapshot, .. }) =
            refs.first().filter(|saved| !saved.source.starts_with("stash"))
        {
            git(&["update-index", "-q", "--refresh"]).allow_exit(1).run().await?;
            match source.strip_prefix("refs/heads/") {
                Some(branch) => git(&["checkout", "-q", "-f", "-B", branch, commit]).run().await?,
                None => git(&["checkout", "-q", "-f", "--detach", commit]).run().await?,
            }
            if *snapshot {
                self.uncommit().await?;
            }
        }
        let repo = self.repo();
        blocking(move || owner.map_or(Ok(()), |(uid, gid)| tree::chown(&repo, uid, gid))).await?;
        Ok(())
    }

    /// Makes the last commit uncommitted changes again.
    async fn uncommit(&self) -> Result<()> {
        let git = |words: &[&str]| self.git().args(words);
        let forced = git(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])
            .output()
            .await?;
        let parent = git(&["rev-parse", "-q", "--verify", "HEAD^"]).allow_exit(1).text().await?;
        if parent.is_empty() {
            // It was the first commit of an empty repository.
            git(&["update-ref", "-d", "HEAD"]).run().await?;
            git(&["read-tree", "--empty"]).run().await?;
        } else {
            git(&["reset", "-q", &parent]).run().await?;
        }
        if forced.is_empty() {
            return Ok(());
        }
        // An ignored file is saved only while the index has it.
        let add = git(&["add", "-f", "-N", "--pathspec-from-file=-", "--pathspec-file-nul"]);
        add.env("GIT_LITERAL_PATHSPECS", "1").input(forced).run().await
    }
}

/// Creates the saved branches in the clone at `folder`, and touches nothing else of it.
/// `cache` is the daemon's.
pub async fn apply(
    folder: &Path,
    bundle: &Path,
    refs: &[SavedRef],
    summary: &Summary,
    cache: &Path,
) -> Result<()> {
    let git = |words: &[&str]| Git::as_user().in_folder(folder).args(words);
    git(&["rev-parse", "--git-dir"])
        .run()
        .await
        .context("this is not a git clone; run agentd apply in your own clone of the repository")?;
    if let Some(base) = &summary.commit
        && git(&["cat-file", "-e", base]).run().await.is_err()
    {
        let mirror =
            Mirror(cache.join(folder_name(&summary.profile, &summary.repo_url)).join(MIRROR));
        ensure!(
            mirror.alone_has(base).await,
            "this clone lacks {base}, the commit that the session started from; run git fetch, or \
             go to a clone of the session's repository"
        );

        // The remote has dropped it, so no git fetch of the user's would bring it.
        let fetch =
            git(&["fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]);
        fetch.setting("protocol.version", "2").args([&mirror.0]).args([base]).run().await?;
    }
    git(&["bundle", "unbundle"]).args([bundle]).run().await?;
    let mut creations = String::new();
    for SavedRef { name, commit, .. } in refs {
        match git(&["rev-parse", "-q", "--verify", &format!("refs/heads/{name}")])
            .allow_exit(1)
            .text()
            .await?
        {
            existing if existing.is_empty() => {
                creations += &format!("create refs/heads/{name} {commit}\n")
            }
            existing if existing == *commit => {}
            _ => bail!(
                "the branch {name} exists and has moved; rename or delete it to apply the session \
                 again"
            ),
        }
    }
    git(&["update-ref", "--stdin"]).input(creations).run().await
}
