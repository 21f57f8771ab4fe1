//! Finds out whether two of a mirror's commits merge, without a checkout.

use std::fmt;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::command::{Git, version};
use crate::index;
use crate::layout::remove_folder;
use crate::mirror::Mirror;

/// The first with `merge-tree --write-tree`.
const LEAST_VERSION: (u32, u32) = (2, 38);

#[derive(Debug)]
pub struct OldGit;

/// The paths in which each of `heads` conflicts with `base`. `scratch` is a free path.
pub async fn conflicts(
    mirror: &Mirror,
    scratch: &Path,
    heads: &[Option<&String>],
    base: &str,
) -> Result<Vec<Vec<String>>> {
    let trials = async {
        mirror.open_beside(scratch, base).await?;
        let mut conflicts = Vec::new();
        for head in heads {
            conflicts.push(match head {
                Some(head) => try_merge(scratch, head, base).await?,
                None => Vec::new(),
            });
        }
        Ok(conflicts)
    };
    let conflicts = trials.await;
    let _ = remove_folder(scratch).await;
    conflicts
}

/// git writes the merged files into the repository `scratch`.
async fn try_merge(scratch: &Path, ours: &str, theirs: &str) -> Result<Vec<String>> {
    let words = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"];
    let git =
        Git::isolated(scratch).args(words).args(["--allow-unrelated-histories", ours, theirs]);
    let listing = match git.allow_exit(1).output().await {
        Err(_) if version().await? < LEAST_VERSION => return Err(OldGit.into()),
        listing => listing?,
    };
    ensure!(!listing.is_empty(), "git cannot merge {ours} and {theirs}");

    // The merged tree comes first.
    let paths = index::lines(&listing).skip(1);
    Ok(paths.map(|path| String::from_utf8_lossy(path).into_owned()).collect())
}

impl fmt::Display for OldGit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = LEAST_VERSION;
        write!(f, "finding a pull request's conflicts needs git {major}.{minor}; upgrade git")
    }
}

impl std::error::Error for OldGit {}
