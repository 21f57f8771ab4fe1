//! What every step of a save works with.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use agentd_host::tree;
use anyhow::Result;

use super::limits::TIME_LIMIT;
use crate::command::Git;
use crate::index::Index;
use crate::layout::Layout;
use crate::origin::Origin;
use crate::stamps::Stamps;

#[derive(Clone)]
pub struct SaveContext {
    pub layout: Layout,
    scratch: PathBuf,
    pub origin: Arc<Origin>,
    pub uses_lfs: bool,
    pub stamps: Arc<Stamps>,
    /// The ignore rules that the session's git had from outside the clone.
    pub outer_rules: Arc<[u8]>,
    budget: u64,
    /// The size of the changed files that git has been given.
    stored_bytes: Arc<AtomicU64>,
}

impl SaveContext {
    pub fn set_up(layout: Layout, outer_rules: Vec<u8>, budget: u64) -> Result<Self> {
        let description = layout.description()?;
        let attempts = layout.scratch();
        // A git that a killed daemon left may still be writing there.
        let _ = tree::remove(&attempts);

        let context = Self {
            scratch: attempts.join(uuid::Uuid::new_v4().to_string()),
            stamps: Arc::new(Stamps::load(&layout.stamps_file())?),
            outer_rules: outer_rules.into(),
            stored_bytes: Arc::default(),
            uses_lfs: description.uses_lfs(),
            origin: Arc::new(description.origin),
            layout,
            budget,
        };

        fs::create_dir_all(context.scratch("objects"))?;
        fs::create_dir(context.scratch("empty"))?;
        // git never writes into an index; it puts a new one in its place.
        fs::hard_link(context.layout.base().join("index"), context.scratch("index"))?;

        let repo = context.layout.repo();
        tree::make_accessible(&repo, &repo.metadata()?)?;
        Ok(context)
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.join(name)
    }

    /// A path in the scratch folder that nothing has yet.
    pub fn new_file(&self) -> PathBuf {
        self.scratch(&uuid::Uuid::new_v4().to_string())
    }

    /// Says whether a file of `size` is within the budget, and if so counts it.
    pub fn reserve(&self, size: u64) -> bool {
        // Each is stored twice: in the bundle, and less tightly in the patch.
        let fits = self.stored_bytes.load(Ordering::Relaxed) + size <= self.budget / 3;
        if fits {
            self.stored_bytes.fetch_add(size, Ordering::Relaxed);
        }
        fits
    }

    pub async fn read_index(&self, file: &Path) -> Result<Arc<Index>> {
        Index::read(self.git(&[]).env("GIT_INDEX_FILE", file)).await
    }

    /// git with new objects going to `scratch/objects`, all of them hashed by git itself.
    pub fn git(&self, words: &[&str]) -> Git {
        Git::bounded(&self.layout.base(), self.budget.max(256 << 20), TIME_LIMIT)
            // Even a diff reads .gitattributes from the work tree, through any link on the way.
            .in_tree(&self.scratch("empty"))
            .env("GIT_OBJECT_DIRECTORY", self.scratch("objects"))
            // Relative, because git splits this variable at every colon.
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "../../../base/objects")
            .env("GIT_INDEX_FILE", self.scratch("index"))
            .setting("core.safecrlf", "false")
            .setting("index.skipHash", "true")
            .setting("core.bigFileThreshold", "32m")
            .args(words)
    }
}
