//! What every step of a save works with.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use agentd_host::tree;
use anyhow::Result;

use super::limits::TIME_LIMIT;
use super::source::{Access, Source};
use crate::command::{Git, quoted_path};
use crate::index::Index;
use crate::layout::Layout;
use crate::origin::Origin;
use crate::stamps::Stamps;

/// However small the record, git may write a file of this size on the way.
const MIN_FILE_LIMIT: u64 = 256 << 20;

#[derive(Clone)]
pub struct SaveContext {
    pub layout: Layout,
    pub source: Arc<Source>,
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
    pub fn set_up(
        layout: Layout,
        access: Access,
        outer_rules: Vec<u8>,
        budget: u64,
    ) -> Result<Self> {
        let description = layout.description()?;
        if matches!(access, Access::AtRest) {
            // A git that a killed daemon left may still be writing there.
            let _ = tree::remove(&layout.scratch());
        }

        let scratch = access.scratch(&layout).join(uuid::Uuid::new_v4().to_string());
        fs::create_dir_all(scratch.join("objects/pack"))?;
        fs::create_dir(scratch.join("empty"))?;
        // git never writes into an index; it puts a new one in its place.
        fs::hard_link(layout.base().join("index"), scratch.join("index"))?;

        let source = match access {
            Access::AtRest => Source::at_rest(layout.repo())?,
            Access::Live(_) => {
                // After a `git gc`, all of the history is in new files.
                let history = tree::size(&layout.base().join("objects"))?;
                let room = budget.max(MIN_FILE_LIMIT).saturating_add(history);
                Source::live(layout.repo(), scratch.join("copies"), room)?
            }
        };
        Ok(Self {
            scratch,
            source: Arc::new(source),
            stamps: Arc::new(Stamps::load(&layout.stamps_file())?),
            outer_rules: outer_rules.into(),
            stored_bytes: Arc::default(),
            uses_lfs: description.uses_lfs(),
            origin: Arc::new(description.origin),
            layout,
            budget,
        })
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

    pub async fn or_empty_tree(&self, commit: Option<&str>) -> Result<String> {
        match commit {
            Some(commit) => Ok(commit.to_owned()),
            None => self.git(&["hash-object", "-t", "tree", "/dev/null"]).text().await,
        }
    }

    /// git that prints a pack of what `commits` add to the session's start.
    pub fn pack<'a>(&self, commits: impl Iterator<Item = &'a str>) -> Git {
        let mut revisions: String = commits.map(|commit| format!("{commit}\n")).collect();
        if let Some(base) = &self.origin.target.commit {
            revisions += &format!("^{base}\n");
        }
        let words =
            ["pack-objects", "-q", "--revs", "--stdout", "--delta-base-offset", "--threads=1"];
        self.git(&words).input(revisions)
    }

    /// git with new objects going to `scratch/objects`, all of them hashed by git itself.
    pub fn git(&self, words: &[&str]) -> Git {
        let base_objects = self.layout.base().join("objects");
        Git::bounded(&self.layout.base(), self.budget.max(MIN_FILE_LIMIT), TIME_LIMIT)
            // Even a diff reads .gitattributes from the work tree, through any link on the way.
            .in_tree(&self.scratch("empty"))
            .env("GIT_OBJECT_DIRECTORY", self.scratch("objects"))
            // Otherwise git splits this variable at every colon.
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted_path(&base_objects))
            .env("GIT_INDEX_FILE", self.scratch("index"))
            .setting("core.safecrlf", "false")
            .setting("index.skipHash", "true")
            .setting("core.bigFileThreshold", "32m")
            .args(words)
    }
}
