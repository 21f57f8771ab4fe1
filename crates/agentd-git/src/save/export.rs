//! Writes the bundle and the patches, and looks for credentials in what they hold.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use agentd_core::names::VariableName;
use agentd_core::summary::SavedRef;
use anyhow::{Result, ensure};

use super::context::SaveContext;
use super::request::SaveRequest;

const FILE_HEADER: &[u8] = b"\ndiff --git ";
const ADDED_CONFLICT_MARKER: &[u8] = b"\n+<<<<<<< ";
const HIDDEN: &[u8] = b"# No patch: the work may hold an earlier value of a credential, which can \
no longer be masked. agentd apply gives the work, unmasked.\n";

/// Counts the lines of a stream that start in one way.
struct LineCounter {
    /// With the line end before it.
    start: &'static [u8],
    matched: usize,
    count: usize,
}

impl LineCounter {
    fn new(start: &'static [u8]) -> Self {
        Self { start, matched: 1, count: 0 }
    }

    fn push(&mut self, bytes: &[u8]) {
        for byte in bytes {
            let goes_on = self.start.get(self.matched) == Some(byte);
            self.matched = if goes_on { self.matched + 1 } else { usize::from(*byte == b'\n') };
            self.count += usize::from(self.matched == self.start.len());
        }
    }
}

struct Patch {
    files: usize,
    adds_conflict_markers: bool,
}

struct Export<'a> {
    context: &'a SaveContext,
    request: &'a SaveRequest,
    written: AtomicU64,
}

/// One diff of the other patch.
struct Section {
    title: String,
    /// `None` stands for the empty tree.
    from: Option<String>,
    to: String,
}

pub struct Exported {
    /// How many the main patch changes.
    pub files: usize,
    pub adds_conflict_markers: bool,
    pub credentials_found: Vec<VariableName>,
}

/// `refs` must not be empty. The main patch shows the first.
pub async fn write(
    context: &SaveContext,
    request: &SaveRequest,
    refs: &[SavedRef],
) -> Result<Exported> {
    let export = Export { context, request, written: AtomicU64::new(0) };
    let ((), patch, (), credentials_found) = tokio::try_join!(
        export.bundle(refs),
        export.main_patch(&refs[0]),
        export.other_patch(refs),
        export.find_credentials()
    )?;

    let Patch { files, adds_conflict_markers } = patch;
    Ok(Exported { files, adds_conflict_markers, credentials_found })
}

impl Export<'_> {
    fn base(&self) -> Option<&str> {
        self.context.origin.target.commit.as_deref()
    }

    fn append(&self, mut file: &File, bytes: &[u8]) -> Result<()> {
        let length = bytes.len() as u64;
        let total = self.written.fetch_add(length, Ordering::Relaxed) + length;
        ensure!(total <= self.request.scope.budget, "it is larger than limits.record allows");
        Ok(file.write_all(bytes)?)
    }

    /// The header is ours, because `git bundle` wants refs, and drops those with no new commit.
    async fn bundle(&self, refs: &[SavedRef]) -> Result<()> {
        let mut header = if self.context.origin.refs.uses_sha256() {
            "# v3 git bundle\n@object-format=sha256\n".to_owned()
        } else {
            "# v2 git bundle\n".to_owned()
        };
        if let Some(base) = self.base() {
            header += &format!("-{base} the session's start\n");
        }
        for SavedRef { name, commit, .. } in refs {
            header += &format!("{commit} refs/heads/{name}\n");
        }
        header += "\n";

        let file = File::create(&self.request.bundle)?;
        self.append(&file, header.as_bytes())?;

        let commits = refs.iter().map(|saved| saved.commit.as_str());
        self.context.pack(commits).stream(|bytes| self.append(&file, bytes)).await?;
        Ok(())
    }

    async fn main_patch(&self, saved: &SavedRef) -> Result<Patch> {
        let file = File::create(&self.request.patch)?;
        if self.request.hides_patches {
            self.append(&file, HIDDEN)?;
        }
        self.diff(&file, self.base(), &saved.commit).await
    }

    async fn other_patch(&self, refs: &[SavedRef]) -> Result<()> {
        let sections = self.other_sections(refs).await?;
        if sections.is_empty() || self.request.hides_patches {
            return Ok(());
        }

        let file = File::create(&self.request.other_patch)?;
        for Section { title, from, to } in sections {
            let heading = self.request.masker.text(&format!("# {title}\n"));
            self.append(&file, heading.as_bytes())?;
            self.diff(&file, from.as_deref(), &to).await?;
        }
        Ok(())
    }

    /// All that the main patch does not show.
    async fn other_sections(&self, refs: &[SavedRef]) -> Result<Vec<Section>> {
        let mut sections = Vec::new();
        for (index, SavedRef { source, commit, set_aside, .. }) in refs.iter().enumerate() {
            if *set_aside && self.is_part_of(commit, &refs[0].commit).await? {
                continue;
            }

            let is_stash = source.starts_with("stash");
            if index > 0 {
                let from = if is_stash {
                    Some(format!("{commit}^"))
                } else {
                    self.base().map(str::to_owned)
                };
                sections.push(Section { title: source.clone(), from, to: commit.clone() });
            }

            // A stash keeps its untracked files in a third parent.
            let untracked = format!("{commit}^3");
            if is_stash && self.exists(&untracked).await? {
                let title = format!("the untracked files of {source}");
                sections.push(Section { title, from: None, to: untracked });
            }
        }
        Ok(sections)
    }

    async fn is_part_of(&self, commit: &str, other: &str) -> Result<bool> {
        let own = self.context.git(&["rev-list", "-1", commit, "--not", other]).text().await?;
        Ok(own.is_empty())
    }

    async fn exists(&self, revision: &str) -> Result<bool> {
        let lookup = self.context.git(&["rev-parse", "-q", "--verify", revision]);
        Ok(!lookup.allow_exit(1).text().await?.is_empty())
    }

    /// Appends a masked patch.
    async fn diff(&self, file: &File, from: Option<&str>, to: &str) -> Result<Patch> {
        let from = self.context.or_empty_tree(from).await?;
        let git = self
            .context
            .git(&["diff-tree", "-p", "--binary", "--full-index", "--no-ext-diff", "--no-textconv"])
            .args([&from, to, "--"])
            // Attributes in the index could make text look binary, and hide it from a reviewer.
            .env("GIT_INDEX_FILE", self.context.scratch("no-index"));

        let mut masked = self.request.masker.stream();
        let mut files = LineCounter::new(FILE_HEADER);
        let mut markers = LineCounter::new(ADDED_CONFLICT_MARKER);
        git.stream(|bytes| {
            files.push(bytes);
            markers.push(bytes);
            if self.request.hides_patches {
                return Ok(());
            }
            self.append(file, &masked.push(bytes))
        })
        .await?;
        self.append(file, &masked.finish())?;

        Ok(Patch { files: files.count, adds_conflict_markers: markers.count > 0 })
    }

    /// Reads every new object, because a patch hides binary files and what a later commit undid.
    async fn find_credentials(&self) -> Result<Vec<VariableName>> {
        if self.request.masker.is_empty() {
            return Ok(Vec::new());
        }

        let words = ["cat-file", "--batch", "--batch-all-objects", "--unordered", "--buffer"];
        let git = self.context.git(&words).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "");

        let max_bytes = self.request.scope.budget.saturating_mul(16);
        let mut read = 0;
        let mut masked = self.request.masker.stream();
        git.stream(|bytes| {
            masked.push(bytes);
            read += bytes.len() as u64;
            ensure!(read <= max_bytes, "it unpacks to far more than limits.record allows");
            Ok(())
        })
        .await?;

        masked.finish();
        Ok(masked.seen().cloned().collect())
    }
}
