//! What git's index lists.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use agentd_host::blocking;
use anyhow::{Context, Result, ensure};

use crate::command::Git;

pub const SUBMODULE_MODE: &str = "160000";
const SKIP_WORKTREE: &str = "S";

#[derive(Default)]
pub struct Index {
    /// A submodule comes with its commit.
    pub paths: BTreeMap<OsString, Option<String>>,
    /// The paths that are not merged.
    pub conflicts: BTreeSet<OsString>,
    listing: Vec<u8>,
}

impl Index {
    pub const LIST: [&str; 4] = ["ls-files", "--stage", "-t", "-z"];

    pub async fn read(git: Git) -> Result<Arc<Self>> {
        let listing = git.args(Self::LIST).output().await?;
        blocking(move || Self::parse(listing).map(Arc::new)).await
    }

    /// Reads the output of [`Self::LIST`].
    pub fn parse(listing: Vec<u8>) -> Result<Self> {
        let mut conflicts = BTreeSet::new();
        let mut paths = Vec::new();
        for line in lines(&listing) {
            let (fields, path) = split(line).context("git lists its index in an unknown way")?;
            let mut fields = fields.split(' ');
            let [tag, mode, id, stage] = std::array::from_fn(|_| fields.next());

            ensure!(tag != Some(SKIP_WORKTREE), "the clone is a sparse checkout");
            if stage != Some("0") {
                conflicts.insert(path.as_os_str().to_owned());
            }
            let commit = if mode == Some(SUBMODULE_MODE) { id.map(str::to_owned) } else { None };
            paths.push((path.as_os_str().to_owned(), commit));
        }
        Ok(Self { paths: paths.into_iter().collect(), conflicts, listing })
    }

    pub fn has(&self, path: &Path) -> bool {
        self.paths.contains_key(path.as_os_str())
    }

    pub fn has_files_under(&self, folder: &Path) -> bool {
        let prefix = folder.join("").into_os_string();
        self.paths
            .range(prefix.clone()..)
            .next()
            .is_some_and(|(path, _)| path.as_bytes().starts_with(prefix.as_bytes()))
    }

    pub fn submodules(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter(|(_, commit)| commit.is_some()).map(|(path, _)| Path::new(path))
    }

    /// The paths that have the same content and mode in both.
    pub fn same_as<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a Path> {
        let theirs: HashSet<&[u8]> = lines(&other.listing).collect();
        let shared = lines(&self.listing).filter(move |line| theirs.contains(line));
        shared.filter_map(|line| Some(split(line)?.1))
    }
}

/// A path as git reads it with `-z`.
pub fn terminated(path: &Path) -> impl Iterator<Item = u8> {
    path.as_os_str().as_bytes().iter().copied().chain([0])
}

/// Of what git prints with `-z`.
pub fn lines(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|line| !line.is_empty())
}

/// A line is fields, such as `TAG MODE ID STAGE`, a tab, and the path.
pub fn split(line: &[u8]) -> Option<(&str, &Path)> {
    let tab = line.iter().position(|byte| *byte == b'\t')?;
    let fields = str::from_utf8(&line[..tab]).ok()?;
    let path = Path::new(OsStr::from_bytes(&line[tab + 1..]));
    Some((fields, path))
}
