//! A sealed session's work, for another task to take.

use std::fs::File;
use std::path::{Path, PathBuf};

use agentd_core::summary::Summary;
use anyhow::Result;

use crate::cache::{folder_name, mirror_in};
use crate::command::Git;
use crate::mirror::Mirror;

pub struct StoredWork {
    pub(crate) bundle: PathBuf,
    pub(crate) commit: String,
    /// What the bundle builds on. The mirror keeps that even if the remote does not.
    pub(crate) base: Option<String>,
    pub(crate) mirror: Mirror,
    /// Whether it ended with conflicts, or in the middle of a merge or the like.
    pub(crate) is_unfinished: bool,
}

/// As `.git/objects/pack` holds them.
pub struct Pack {
    pub name: String,
    pub pack: File,
    pub index: File,
}

impl StoredWork {
    /// `commit` is in `bundle`, which is the session's. `cache` is the daemon's.
    pub fn new(summary: &Summary, commit: &str, bundle: PathBuf, cache: &Path) -> Self {
        let mirror = mirror_in(&cache.join(folder_name(&summary.profile, &summary.repo_url)));
        let base = summary.commit.clone();
        let is_unfinished = summary.result.iter().any(|it| it.changes.unfinished.is_some());
        Self { bundle, commit: commit.to_owned(), base, mirror, is_unfinished }
    }

    /// What a clone that has the base lacks of the work. The files are in the new folder `scratch`.
    pub async fn pack(&self, scratch: &Path) -> Result<Pack> {
        self.mirror.unbundle_beside(scratch, &self.bundle, &self.commit).await?;

        let mut revisions = format!("{}\n", self.commit);
        if let Some(base) = &self.base {
            revisions += &format!("^{base}\n");
        }
        let git = Git::isolated(scratch).args(["pack-objects", "-q", "--revs"]);
        let name = git.args([scratch.join("work")]).input(revisions).text().await?;

        let open = |extension| File::open(scratch.join(format!("work-{name}.{extension}")));
        Ok(Pack { pack: open("pack")?, index: open("idx")?, name })
    }
}
