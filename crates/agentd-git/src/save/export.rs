//! Writes the bundle and the patches, and looks for credentials in what they hold.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use agentd_core::names::VariableName;
use agentd_core::summary::SavedRef;
use anyhow::{Result, ensure};

use super::{Bench, SaveRequest, Saved};

const FILE_HEADER: &[u8] = b"\ndiff --git ";
const ADDED_CONFLICT_MARKER: &[u8] = b"\n+<<<<<<< ";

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
    bench: &'a Bench,
    request: &'a SaveRequest,
    written: AtomicU64,
}

pub async fn write(bench: &Bench, request: &SaveRequest, saved: &mut Saved) -> Result<()> {
    let export = Export { bench, request, written: AtomicU64::new(0) };
    let refs = &saved.changes.refs;
    let ((), patch, (), found) = tokio::try_join!(
        export.bundle(refs),
        export.main_patch(&refs[0]),
        export.other_patch(refs),
        export.find_credentials()
    )?;

    saved.changes.files = patch.files;
    saved.changes.credentials_found = found;
    saved.adds_conflict_markers = patch.adds_conflict_markers;
    Ok(())
}

impl Export<'_> {
    fn base(&self) -> Option<&str> {
        self.bench.origin.target.commit.as_deref()
    }

    fn append(&self, mut file: &File, bytes: &[u8]) -> Result<()> {
        let length = bytes.len() as u64;
        let total = self.written.fetch_add(length, Ordering::Relaxed) + length;
        ensure!(total <= self.request.budget, "it is larger than limits.record allows");
        Ok(file.write_all(bytes)?)
    }

    /// The header is ours, because `git bundle` wants refs, and drops those with no new commit.
    async fn bundle(&self, refs: &[SavedRef]) -> Result<()> {
        let sha256 = self.bench.origin.refs.uses_sha256();
        let mut header = String::from(if sha256 {
            "# v3 git bundle\n@object-format=sha256\n"
        } else {
            "# v2 git bundle\n"
        });
        header.extend(self.base().map(|base| format!("-{base} the session's start\n")));
        header.extend(
            refs.iter().map(|saved| format!("{} refs/heads/{}\n", saved.commit, saved.name)),
        );
        let file = File::create(&self.request.bundle)?;
        self.append(&file, (header + "\n").as_bytes())?;
        let revisions = refs
            .iter()
            .map(|saved| format!("{}\n", saved.commit))
            .chain(self.base().map(|base| format!("^{base}\n")));
        let pack = self.bench.git(&[
            "pack-objects",
            "-q",
            "--revs",
            "--stdout",
            "--delta-base-offset",
            "--threads=1",
        ]);
        pack.input(revisions.collect::<String>())
            .stream(|bytes| self.append(&file, bytes))
            .await
            .map(drop)
    }

    async fn main_patch(&self, saved: &SavedRef) -> Result<Patch> {
        self.diff(&File::create(&self.request.patch)?, self.base(), &saved.commit).await
    }

    async fn other_patch(&self, refs: &[SavedRef]) -> Result<()> {
        let mut sections = Vec::new();
        for (index, SavedRef { source, commit, .. }) in refs.iter().enumerate() {
            let is_stash = source.starts_with("stash");
            let from =
                if is_stash { Some(format!("{commit}^")) } else { self.base().map(str::to_owned) };
            sections.extend((index > 0).then(|| (source.clone(), from, commit.clone())));
            // A stash keeps its untracked files in a third parent.
            let untracked = format!("{commit}^3");
            let lookup = self.bench.git(&["rev-parse", "-q", "--verify", &untracked]).allow_exit(1);
            if is_stash && !lookup.text().await?.is_empty() {
                sections.push((format!("the untracked files of {source}"), None, untracked));
            }
        }
        if sections.is_empty() {
            return Ok(());
        }
        let file = File::create(&self.request.other_patch)?;
        for (title, from, to) in sections {
            self.append(&file, self.request.masker.text(&format!("# {title}\n")).as_bytes())?;
            self.diff(&file, from.as_deref(), &to).await?;
        }
        Ok(())
    }

    /// Appends a masked patch.
    async fn diff(&self, file: &File, from: Option<&str>, to: &str) -> Result<Patch> {
        let from = match from {
            Some(from) => from.to_owned(),
            None => self.bench.git(&["hash-object", "-t", "tree", "/dev/null"]).text().await?,
        };
        let mut masked = self.request.masker.stream();
        let mut files = LineCounter::new(FILE_HEADER);
        let mut markers = LineCounter::new(ADDED_CONFLICT_MARKER);
        let git = self.bench.git(&[
            "diff-tree",
            "-p",
            "--binary",
            "--full-index",
            "--no-ext-diff",
            "--no-textconv",
            &from,
            to,
            "--",
        ]);
        // Attributes in the index could make text look binary, and hide it from a reviewer.
        git.env("GIT_INDEX_FILE", self.bench.scratch("no-index"))
            .stream(|bytes| {
                files.push(bytes);
                markers.push(bytes);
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
        let mut masked = self.request.masker.stream();
        let git = self.bench.git(&[
            "cat-file",
            "--batch",
            "--batch-all-objects",
            "--unordered",
            "--buffer",
        ]);
        let mut read = 0;
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "")
            .stream(|bytes| {
                masked.push(bytes);
                read += bytes.len() as u64;
                ensure!(
                    read <= self.request.budget.saturating_mul(16),
                    "it unpacks to far more than limits.record allows"
                );
                Ok(())
            })
            .await?;
        masked.finish();
        Ok(masked.seen().cloned().collect())
    }
}
