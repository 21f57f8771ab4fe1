//! Checkouts that are made ahead of the runs that take them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use agentd_host::{blocking, file, tree};
use anyhow::Result;
use tokio::sync::Mutex;

use crate::layout::{Layout, remove_folder};

/// Of one repository, and at most a tenth of the free disk. The first spare is made whatever its size.
const MAX_BYTES: u64 = 1 << 30;

pub struct Spares {
    folder: PathBuf,
    making: Mutex<()>,
}

impl Spares {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, making: Mutex::default() }
    }

    fn list(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|spare| spare.path())
    }

    /// Makes `workspace` a spare, or failing that an empty one.
    pub async fn take(&self, workspace: &Layout) -> io::Result<()> {
        let take = || self.list().any(|spare| fs::rename(spare, &workspace.root).is_ok());
        if take() {
            return Ok(());
        }
        // One that is half made will be ready sooner than a new one.
        let _made = self.making.lock().await;
        if take() { Ok(()) } else { workspace.create() }
    }

    /// Has `fill` make `draft` into one more, if there are fewer than `wanted`. Says whether
    /// another is needed.
    pub async fn add(
        &self,
        wanted: usize,
        draft: &Layout,
        fill: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        let _making = self.making.lock().await;
        let present = self.list().count();
        if present >= wanted {
            return Ok(false);
        }

        let spare = self.folder.join(uuid::Uuid::new_v4().to_string());
        let made = self.make(draft, fill, &spare).await;
        if made.is_err() {
            let _ = remove_folder(&draft.root).await;
        }
        made?;

        let count = present + 1;
        Ok(count < wanted && blocking(move || has_room_for(count + 1, &spare)).await)
    }

    async fn make(
        &self,
        draft: &Layout,
        fill: impl Future<Output = Result<()>>,
        spare: &Path,
    ) -> Result<()> {
        draft.create()?;
        fill.await?;
        fs::create_dir_all(&self.folder)?;
        Ok(fs::rename(&draft.root, spare)?)
    }
}

/// Whether `count` of the size of `spare` are within the bounds.
fn has_room_for(count: usize, spare: &Path) -> bool {
    let Ok(bytes) = tree::size(spare) else { return false };
    let free = file::free_bytes(spare).unwrap_or(0);
    bytes * count as u64 <= MAX_BYTES.min(free / 10)
}
