//! Checkouts that are made ahead of the runs that take them.

use std::fs;
use std::io;
use std::path::PathBuf;

use agentd_host::{blocking, file, tree};
use anyhow::Result;
use tokio::sync::Mutex;

use crate::workspace::Workspace;

/// Of one repository, and at most a tenth of the free disk. The first spare is made whatever its size.
const MOST_BYTES: u64 = 1 << 30;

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
    pub async fn take(&self, workspace: &Workspace) -> io::Result<()> {
        let take = || self.list().any(|spare| fs::rename(spare, &workspace.0).is_ok());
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
        draft: &Workspace,
        fill: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        let _making = self.making.lock().await;
        let present = self.list().count();
        if present >= wanted {
            return Ok(false);
        }
        let spare = self.folder.join(uuid::Uuid::new_v4().to_string());
        let made = async {
            draft.create()?;
            fill.await?;
            fs::create_dir_all(&self.folder)?;
            anyhow::Ok(fs::rename(&draft.0, &spare)?)
        };
        let (made, draft) = (made.await, draft.0.clone());
        blocking(move || {
            let (count, _) = (present as u64 + 1, tree::remove(&draft));
            let room = || MOST_BYTES.min(file::free_bytes(&spare).unwrap_or(0) / 10);
            let fits = || tree::size(&spare).is_ok_and(|bytes| bytes * (count + 1) <= room());
            made.map(|()| count < wanted as u64 && fits())
        })
        .await
    }
}
