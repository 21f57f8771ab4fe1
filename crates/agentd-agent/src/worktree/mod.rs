//! A writing subagent's own copy of the files, and the way of its work back into the clone.
//!
//! ```text
//! the clone's HEAD ── "Start of subagent JOB" ── "Work of subagent JOB"     agentd-subagent/JOB
//!                     (what was uncommitted)     (all that it changed)
//! ```
//!
//! The worktree is on that branch, so a session that is stopped saves it like any other. Once the
//! work is in the clone's files, both are removed.

mod git;

use std::fs;
use std::path::{Path, PathBuf};

use agentd_core::text::shorten;
use agentd_host::{file, tree};
use anyhow::Result;

use crate::console;
use git::{Files, Merge, git};

const BRANCHES: &str = "agentd-subagent/";
const START: &str = "Start of subagent";
const WORK: &str = "Work of subagent";
const MAX_PATHS_CHARACTERS: usize = 2000;

pub struct Worktree {
    branch: Branch,
    folder: PathBuf,
    /// The commit that the subagent began with.
    base: String,
}

struct Branch {
    clone: PathBuf,
    job: String,
}

/// A worktree would have none of the submodules' files.
pub fn is_possible() -> bool {
    Path::new(".git").is_dir() && !Path::new(".gitmodules").exists() && which::which("git").is_ok()
}

impl Worktree {
    /// Without one, the subagent has to work in the clone.
    pub async fn add(job: &str) -> Option<Self> {
        if !is_possible() {
            return None;
        }

        let branch = Branch { clone: std::env::current_dir().ok()?, job: job.into() };
        let added = Self::check_out(branch).await;
        let warn =
            |error: &_| console::warn(&format!("subagent {job} shares the clone: {error:#}"));
        added.inspect_err(warn).ok()
    }

    async fn check_out(branch: Branch) -> Result<Self> {
        let tree = branch.files_of_clone()?.snapshot().await?;
        // An empty repository has none.
        let head = branch.git(&["rev-parse", "--verify", "HEAD"]).await.ok();
        let base = branch.commit(START, &tree, head.as_deref()).await?;

        // Beside the clone, so that no build or search in the one comes across the other.
        let folder = branch.clone.with_file_name("worktrees").join(&branch.job);
        let path = folder.to_string_lossy();
        if let Err(error) =
            branch.git(&["worktree", "add", "-b", &branch.name(), &path, &base]).await
        {
            branch.delete().await?;
            return Err(error);
        }

        if let Ok(runa) = fs::read_link(branch.clone.join(".runa")) {
            let _ = std::os::unix::fs::symlink(branch.clone.join(runa), folder.join(".runa"));
        }
        Ok(Self { branch, folder, base })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Says what became of the work, for the model. Unless it `is_done`, it is not merged.
    pub async fn hand_back(self, is_done: bool) -> String {
        self.try_to_hand_back(is_done).await.unwrap_or_else(|error| {
            let folder = self.folder.display();
            format!("Its changes could not be taken from {folder}: {error:#}")
        })
    }

    async fn try_to_hand_back(&self, is_done: bool) -> Result<String> {
        let Self { branch, folder, base } = self;
        let git_folder = branch.repository().join("worktrees").join(&branch.job);
        let files = Files::of(&branch.repository(), folder, &git_folder.join("index"))?;
        let work = branch.set(base, &files.snapshot().await?).await?;

        // The branch has it all now. The folder is of use only for the merge.
        tree::remove(&git_folder)?;
        file::optional(fs::remove_file(folder.join(".git")))?;

        let said = match work {
            None => "It changed no files.".into(),
            Some(_) if !is_done => branch.left("it did not finish"),
            Some(work) => match self.merge(&files, &work).await {
                Ok(said) => said,
                Err(error) => branch.left(&format!("{error:#}")),
            },
        };
        let _ = tree::remove(folder);
        Ok(said)
    }

    /// The merge is made in the worktree, so that a conflict leaves the clone as it is.
    async fn merge(&self, files: &Files, work: &str) -> Result<String> {
        let Self { branch, base, .. } = self;
        let clone = branch.files_of_clone()?;
        let tree = clone.snapshot().await?;
        let now = branch.commit("The clone at the end of subagent", &tree, Some(base)).await?;

        match files.merge(base, work, &now).await? {
            Merge::Conflict { paths } => {
                Ok(branch.left(&format!("they conflict with yours in {}", list(&paths.join("\n")))))
            }
            Merge::Clean { tree } => {
                let changed =
                    branch.git(&["diff", "--name-only", "--no-renames", base, work]).await?;
                clone.update(&now, &tree).await?;
                branch.delete().await?;
                Ok(format!("Its changes are now in your files, uncommitted: {}", list(&changed)))
            }
        }
    }
}

/// Puts in order the branches of subagents that an earlier session's end has cut short. Returns a
/// sentence for each that has work.
pub async fn gather_interrupted() -> Vec<String> {
    let Ok(clone) = std::env::current_dir() else { return Vec::new() };
    let pattern = format!("refs/heads/{BRANCHES}");
    let words = ["for-each-ref", "--format=%(refname:strip=3) %(subject)", &pattern];
    let listing = git(&clone, &words).await.unwrap_or_default();

    let mut sentences = Vec::new();
    for (job, subject) in listing.lines().filter_map(|line| line.split_once(' ')) {
        // The model has heard of that one.
        if subject.starts_with(WORK) {
            continue;
        }

        let branch = Branch { clone: clone.clone(), job: job.into() };
        let said = match branch.gather().await {
            Ok(None) => continue,
            Ok(Some(_)) => branch.left("it did not finish"),
            Err(_) => format!("What it had done is on the branch {}.", branch.name()),
        };
        sentences.push(format!("Subagent {job} was lost with the last container. {said}"));
    }
    sentences
}

impl Branch {
    fn name(&self) -> String {
        format!("{BRANCHES}{}", self.job)
    }

    fn full_name(&self) -> String {
        format!("refs/heads/{}", self.name())
    }

    fn repository(&self) -> PathBuf {
        self.clone.join(".git")
    }

    fn files_of_clone(&self) -> Result<Files> {
        Files::of(&self.repository(), &self.clone, &self.repository().join("index"))
    }

    /// Makes `tree` the one commit after `base`, and returns that. Without changes, the branch goes.
    async fn set(&self, base: &str, tree: &str) -> Result<Option<String>> {
        if self.tree_of(base).await? == tree {
            self.delete().await?;
            return Ok(None);
        }

        let work = self.commit(WORK, tree, Some(base)).await?;
        self.git(&["update-ref", &self.full_name(), &work]).await?;
        Ok(Some(work))
    }

    /// The same for a branch as a stopped session has saved it.
    async fn gather(&self) -> Result<Option<String>> {
        let name = self.full_name();
        let start = format!("{name}^{{/^{START} {}}}", self.job);
        let base = self.git(&["rev-parse", "--verify", &start]).await?;
        self.set(&base, &self.tree_of(&name).await?).await
    }

    async fn delete(&self) -> Result<()> {
        self.git(&["update-ref", "-d", &self.full_name()]).await.map(drop)
    }

    /// `git merge` would also bring what was uncommitted at the start, and conflict with that.
    fn left(&self, why: &str) -> String {
        let name = self.name();
        format!(
            "Its changes are not in your files, because {why}. They are the top commit of {name}. \
             To take them, run `git add -A && git cherry-pick -n {name}`, resolve any conflicts, \
             `git add` those files, and delete the branch."
        )
    }

    async fn commit(&self, subject: &str, tree: &str, parent: Option<&str>) -> Result<String> {
        let message = format!("{subject} {}", self.job);
        let mut words = vec!["commit-tree", "-m", &message, tree];
        words.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
        self.git(&words).await
    }

    async fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(&["rev-parse", &format!("{commit}^{{tree}}")]).await
    }

    async fn git(&self, words: &[&str]) -> Result<String> {
        git(&self.clone, words).await
    }
}

/// `paths` has one on each line.
fn list(paths: &str) -> String {
    shorten(&paths.replace('\n', ", "), MAX_PATHS_CHARACTERS).into()
}
