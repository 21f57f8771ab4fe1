//! A scripted forge's bare repository.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Output, sh};

pub struct Repository {
    root: TempDir,
    dir: PathBuf,
}

impl Repository {
    pub fn new(path: &str) -> Self {
        let root = tempfile::Builder::new().prefix("agentd-forge-").tempdir().unwrap();
        sh(root.path(), &format!("git init -q --bare -b main {path}.git")).exits(0);
        Self { dir: root.path().join(format!("{path}.git")), root }
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Nothing here packs the refs, so each is a file.
    pub fn head_of(&self, branch: &str) -> Option<String> {
        let commit = std::fs::read_to_string(self.dir.join("refs/heads").join(branch)).ok()?;
        Some(commit.trim().to_owned())
    }

    /// Those of the commits that `head` would bring to `base`. Empty if there are none.
    pub fn messages(&self, base: &str, head: &str) -> String {
        self.run(&format!("git log --format='%h %B' '{base}..{head}'")).text()
    }

    /// Says whether that worked, which it does unless they conflict.
    pub fn merge(&self, base: &str, head: &str) -> bool {
        let script = format!(
            "tree=$(git merge-tree --write-tree '{base}' {head})
            git update-ref 'refs/heads/{base}' $(git commit-tree -m Merge -p '{base}' -p {head} $tree)"
        );
        self.run(&script).code == 0
    }

    fn run(&self, script: &str) -> Output {
        sh(&self.dir, script)
    }
}
