//! The image's git, at work on one folder with an index of ours, so that the model's stays as it is.

use std::path::{Path, PathBuf};
use std::process::Output;

use agentd_host::{child, file};
use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub struct Files {
    /// The clone's `.git`, even for a worktree.
    repository: PathBuf,
    folder: PathBuf,
    scratch: TempDir,
}

/// How two sets of changes go together.
pub enum Merge {
    Clean { tree: String },
    Conflict { paths: Vec<String> },
}

impl Files {
    /// `index` is the folder's own, which knows the files that are tracked though ignored.
    pub fn of(repository: &Path, folder: &Path, index: &Path) -> Result<Self> {
        let scratch = TempDir::with_prefix_in("agentd-index-", repository)?;
        // A link keeps the index's time, by which git knows whose file times it cannot trust.
        file::optional(std::fs::hard_link(index, scratch.path().join("index")))?;
        Ok(Self { repository: repository.into(), folder: folder.into(), scratch })
    }

    /// Returns the tree of all files that are not ignored.
    pub async fn snapshot(&self) -> Result<String> {
        self.git(&["add", "--all"]).await?;
        self.git(&["write-tree"]).await
    }

    /// Merges `other` into the files, which must be those of `own` and of the last snapshot.
    pub async fn merge(&self, base: &str, own: &str, other: &str) -> Result<Merge> {
        // Unlike `merge` this moves no ref, and unlike `merge-tree` it is in an old git too.
        let merged = self.git(&["merge-recursive", base, "--", own, other]).await;
        let Err(error) = merged else {
            return Ok(Merge::Clean { tree: self.git(&["write-tree"]).await? });
        };

        let paths = self.git(&["diff", "--name-only", "--diff-filter=U"]).await?;
        ensure!(!paths.is_empty(), error);
        Ok(Merge::Conflict { paths: paths.lines().map(str::to_owned).collect() })
    }

    /// Changes the files from the last snapshot, `old`. If one has changed since, none is touched.
    pub async fn update(&self, old: &str, new: &str) -> Result<()> {
        self.git(&["read-tree", "-m", "-u", old, new]).await.map(drop)
    }

    async fn git(&self, words: &[&str]) -> Result<String> {
        let mut command = command(&self.folder, words);
        command.env("GIT_DIR", &self.repository).env("GIT_WORK_TREE", &self.folder);
        command.env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        printed(words, command.output().await)
    }
}

/// What git prints, in `folder`.
pub async fn git(folder: &Path, words: &[&str]) -> Result<String> {
    printed(words, command(folder, words).output().await)
}

fn command(folder: &Path, words: &[&str]) -> tokio::process::Command {
    let mut command = child::quick_command(Path::new("git"));
    for setting in ["core.hooksPath=/dev/null", "core.quotePath=false", "commit.gpgSign=false"] {
        command.args(["-c", setting]);
    }
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "agentd");
        command.env(format!("GIT_{role}_EMAIL"), "agentd@agentd.invalid");
    }
    command.args(words).current_dir(folder);
    command
}

fn printed(words: &[&str], output: std::io::Result<Output>) -> Result<String> {
    let Output { status, stdout, stderr } = output.context("cannot run git")?;
    ensure!(
        status.success(),
        "git {} failed: {}",
        words[0],
        String::from_utf8_lossy(&stderr).trim()
    );
    Ok(String::from_utf8_lossy(&stdout).trim_end().into())
}
