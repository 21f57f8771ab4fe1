//! Brings saved work into the user's own clone.

use std::path::Path;

use agentd_core::summary::{SavedRef, Summary};
use anyhow::{Context, Result, bail, ensure};

use crate::cache::{folder_name, mirror_in};
use crate::command::Git;
use crate::mirror::Mirror;

/// Creates the saved branches in the clone at `folder`, and touches nothing else of it.
/// `cache` is the daemon's.
pub async fn apply(
    folder: &Path,
    bundle: &Path,
    refs: &[SavedRef],
    summary: &Summary,
    cache: &Path,
) -> Result<()> {
    git(folder, &["rev-parse", "--git-dir"])
        .run()
        .await
        .context("this is not a git clone; run agentd apply in your own clone of the repository")?;

    if let Some(base) = &summary.commit
        && git(folder, &["cat-file", "-e", base]).run().await.is_err()
    {
        let mirror = mirror_in(&cache.join(folder_name(&summary.profile, &summary.repo_url)));
        fetch_dropped(folder, &mirror, base).await?;
    }

    git(folder, &["bundle", "unbundle"]).args([bundle]).run().await?;
    create_branches(folder, refs).await
}

/// Gets `base` from the mirror if the remote has dropped it, so that no git fetch would bring it.
async fn fetch_dropped(folder: &Path, mirror: &Mirror, base: &str) -> Result<()> {
    ensure!(
        mirror.has_orphan(base).await,
        "this clone lacks {base}, the commit that the session started from; run git fetch, or go \
         to a clone of the session's repository"
    );

    mirror.lend(git(folder, &[]), base).await
}

/// All of them or none.
async fn create_branches(folder: &Path, refs: &[SavedRef]) -> Result<()> {
    let mut commands = String::new();
    for SavedRef { name, commit, .. } in refs {
        let branch = format!("refs/heads/{name}");
        let lookup = git(folder, &["rev-parse", "-q", "--verify", &branch]);
        let existing = lookup.allow_exit(1).text().await?;

        if existing.is_empty() {
            commands += &format!("create {branch} {commit}\n");
        } else if existing != *commit {
            bail!(
                "the branch {name} exists and has moved, or holds other work; rename or delete it, \
                 or choose another name with --branch"
            );
        }
    }
    git(folder, &["update-ref", "--stdin"]).input(commands).run().await
}

fn git(folder: &Path, words: &[&str]) -> Git {
    Git::as_user().in_folder(folder).args(words)
}
