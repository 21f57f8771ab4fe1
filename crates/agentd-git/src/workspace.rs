//! One session's clone, from its start to its save.

use std::path::{Path, PathBuf};

use agentd_core::summary::SavedRef;
use anyhow::Result;

use crate::checkout::restore::restore;
use crate::layout::Layout;
use crate::save::{SaveRequest, Saved, save};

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
    pub async fn restore(
        &self,
        bundle: &Path,
        refs: &[SavedRef],
        owner: Option<(u32, u32)>,
    ) -> Result<()> {
        restore(&self.layout, bundle, refs, owner).await
    }

    /// Call this only once every process of the session is gone. It can be repeated.
    pub async fn save(&self, request: &SaveRequest) -> Saved {
        save(&self.layout, request).await
    }
}
