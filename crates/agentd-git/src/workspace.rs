//! One session's clone, from its start to its save.

use std::path::{Path, PathBuf};

use agentd_core::publish::Unpushed;
use agentd_core::report::Step;
use agentd_core::summary::{KeptCheckout, SavedRef};
use agentd_host::{blocking, tree};
use anyhow::Result;

use crate::checkout::catch_up::{Merged, catch_up};
use crate::checkout::kept;
use crate::checkout::merge::{marked_paths, merge};
use crate::checkout::restore::restore;
use crate::layout::Layout;
use crate::pull_branch::PullBranch;
use crate::save::{Access, SaveRequest, Saved, Scope, reach_boundary, save};
use crate::stored::StoredWork;

#[derive(Clone)]
pub struct Workspace {
    pub(crate) layout: Layout,
}

impl Workspace {
    pub fn at(folder: PathBuf) -> Self {
        Self { layout: Layout { root: folder } }
    }

    /// The clone that the session gets.
    pub fn repo(&self) -> PathBuf {
        self.layout.repo()
    }

    /// Puts branches, stashes and uncommitted changes back where an earlier session had them.
    /// They count as this session's work too, so its bundle is whole on its own.
    pub async fn restore(&self, bundle: &Path, refs: &[SavedRef]) -> Result<()> {
        restore(&self.layout, bundle, refs).await
    }

    /// Adds what the bundle lacked. From here on the clone is as untrusted as the kept one.
    pub async fn restore_kept(&self, kept: &KeptCheckout) -> Result<()> {
        let (layout, kept) = (self.layout.clone(), kept.clone());
        Ok(blocking(move || kept::restore(&layout, &kept)).await?)
    }

    /// Returns the paths that were committed with conflicts, by this merge or in the work itself.
    pub async fn merge(&self, work: &StoredWork, message: &str) -> Result<Vec<PathBuf>> {
        let mut paths = merge(&self.layout, work, message).await?;
        paths.extend(marked_paths(&self.layout, work).await?);
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// Merges what the pull request's branch has, and its base if the two conflict. Call this after
    /// any [`Self::restore`], which must have left nothing uncommitted.
    pub async fn catch_up(&self, pull: &PullBranch, work: Unpushed) -> Result<Vec<Merged>> {
        catch_up(&self.layout, pull, work).await
    }

    /// For what has been restored or merged. The other files keep their stamps.
    pub async fn chown(&self, uid: u32, gid: u32) -> Result<()> {
        let repo = self.repo();
        Ok(blocking(move || tree::chown(&repo, uid, gid)).await?)
    }

    /// Call this before `precheck`, before the command that follows one, and before `verify`. It can
    /// be repeated until that step begins, which it must not after the outer error. After the inner
    /// one, the changes of `precheck` or `verify` count as work.
    pub async fn reach_boundary(&self, scope: &Scope, next: Step) -> Result<Result<()>> {
        reach_boundary(&self.layout, scope, next).await
    }

    /// Call this only once every process of the session is gone. It can be repeated.
    pub async fn save(&self, request: &SaveRequest) -> Saved {
        save(&self.layout, Access::AtRest, request).await
    }

    /// A save that changes nothing in the clone, and is safe whatever the session does meanwhile.
    /// `scratch` is a new folder on the clone's file system.
    pub async fn snapshot(&self, request: &SaveRequest, scratch: PathBuf) -> Saved {
        save(&self.layout, Access::Live(scratch), request).await
    }
}
