//! Where the parts of a workspace are: a checkout, and beside it our own record of how it began.
//!
//! ```text
//! repo/        the clone that the session gets; it shares no inode with anything
//! base/        a bare repository with the same objects, the start's index, and every file's stamp
//! scratch/     what a save writes on its way
//! boundaries/  how the clone stood between the session's steps
//! ```

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agentd_core::text::short_digest;
use agentd_host::{blocking, tree};
use anyhow::Result;

use crate::command::Git;
use crate::origin::Description;

/// In the clone's top folder. It leads to the record's `runa/`.
pub const RUNA_LINK: &str = ".runa";

#[derive(Clone)]
pub struct Layout {
    pub root: PathBuf,
}

impl Layout {
    pub fn repo(&self) -> PathBuf {
        self.root.join("repo")
    }

    pub fn base(&self) -> PathBuf {
        self.root.join("base")
    }

    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    pub fn boundaries(&self) -> PathBuf {
        self.root.join("boundaries")
    }

    pub fn stamps_file(&self) -> PathBuf {
        self.base().join("stamps")
    }

    /// Exists only while the checkout is finished.
    pub fn description_file(&self) -> PathBuf {
        self.base().join("origin.json")
    }

    /// Holds what the index of the submodule at `folder` listed at the start.
    pub fn submodule_listing(&self, folder: &Path) -> PathBuf {
        self.base().join(format!("submodule-{}", short_digest(folder.as_os_str().as_bytes())))
    }

    /// git in the clone, while that is still ours.
    pub fn git(&self) -> Git {
        Git::isolated(&self.repo().join(".git")).in_tree(&self.repo())
    }

    /// For a clone that nothing has touched. git reads every file again that was written in the
    /// same second as its index, unless the index is dated later.
    pub async fn refresh_index(&self) -> Result<()> {
        fs::File::open(self.repo().join(".git/index"))?.set_modified(SystemTime::now())?;
        self.git().args(["update-index", "-q", "--refresh"]).allow_exit(1).run().await
    }

    pub fn create(&self) -> io::Result<()> {
        fs::create_dir(&self.root)?;
        fs::create_dir(self.repo())?;
        // While it is empty, so that no file needs a new label later.
        agentd_host::selinux::open_to_containers(&self.repo())
    }

    pub fn description(&self) -> Result<Description> {
        Ok(serde_json::from_slice(&fs::read(self.description_file())?)?)
    }
}

pub async fn remove_folder(folder: &Path) -> io::Result<()> {
    let folder = folder.to_owned();
    blocking(move || tree::remove(&folder)).await
}

pub fn create_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) => fs::create_dir_all(parent),
        None => Ok(()),
    }
}
