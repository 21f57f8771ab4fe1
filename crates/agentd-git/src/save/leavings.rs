//! What `precheck` has changed in the clone. It stays there, and is no work unless it is changed
//! again or committed.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::report::Step;
use agentd_host::blocking;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checkpoint::{self, read_json};
use super::context::SaveContext;
use super::fingerprint::{Fingerprint, Fingerprinter};
use super::scan::Scan;
use crate::index;
use crate::layout::Layout;

#[derive(Default, Serialize, Deserialize)]
pub struct Leavings {
    /// As `precheck` left them.
    pub files: Vec<(OsString, Fingerprint)>,
    /// The branches and tags that it made.
    pub refs: BTreeMap<String, String>,
    /// The commit that was checked out before it.
    pub earlier_head: Option<String>,
    /// The same, with what an earlier session had not committed.
    pub earlier_files: Option<String>,
}

impl Leavings {
    /// It exists from when the command may begin.
    pub fn path(layout: &Layout) -> PathBuf {
        layout.boundaries().join("leavings.json")
    }

    pub fn load(layout: &Layout) -> Result<Option<Self>> {
        read_json(&Self::path(layout))
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Without the files that the commits up to `head` have changed.
    pub async fn uncommitted(mut self, context: &SaveContext, head: Option<&str>) -> Result<Self> {
        checkpoint::load_objects(context, Step::Precheck).await?;
        let from = context.or_empty_tree(self.earlier_head.as_deref()).await?;
        let to = context.or_empty_tree(head).await?;
        let diff = context.git(&["diff-tree", "-r", "-z", "--name-only", &from, &to, "--"]);
        let listing = diff.output().await?;

        let committed: HashSet<&[u8]> = index::lines(&listing).collect();
        self.files.retain(|(path, _)| !committed.contains(path.as_bytes()));
        Ok(self)
    }

    /// Takes those that are as they were left out of `scan`. Returns what their paths held before,
    /// as input for `update-index --index-info`.
    pub async fn set_aside(&self, context: &SaveContext, scan: &mut Scan) -> Result<Vec<u8>> {
        let (source, files) = (Arc::clone(&context.source), self.files.clone());
        let unchanged: HashSet<OsString> = blocking(move || {
            let mut fingerprinter = Fingerprinter::new(&source);
            let files = files.into_iter();
            let same = files.filter(|(path, then)| fingerprinter.is_unchanged(path.as_ref(), then));
            same.map(|(path, _)| path).collect()
        })
        .await;

        let is_left = |path: &Path| unchanged.contains(path.as_os_str());
        scan.changed.retain(|file| !is_left(&file.path));
        scan.present.retain(|path| !is_left(path.as_ref()));
        scan.nested.retain(|path| !is_left(path));

        let Some(commit) = &self.earlier_files else { return Ok(Vec::new()) };
        let listing = context.git(&["ls-tree", "-r", "-z", commit]).output().await?;
        let originals = index::lines(&listing)
            .filter(|line| index::split(line).is_some_and(|(_, path)| is_left(path)));
        Ok(originals.flat_map(|line| [line, b"\0"].concat()).collect())
    }
}
