//! Merges another task's saved work, or a commit of the remote, into a new session's clone.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::command::Git;
use crate::index::{Index, SUBMODULE_MODE, terminated};
use crate::layout::Layout;
use crate::stored::StoredWork;

/// Returns the paths that have conflicts. These are committed with their markers, because no later
/// session would get git's state of a merge back.
pub async fn merge(layout: &Layout, work: &StoredWork, message: &str) -> Result<Vec<PathBuf>> {
    let merge = Merge { layout, message };
    merge.fetch(work).await?;
    merge.refresh_index(work.base.as_deref(), &work.commit).await?;
    merge.run(merge.command(work).await?).await
}

/// The same for a commit that the clone has.
pub async fn merge_commit(layout: &Layout, commit: &str, message: &str) -> Result<Vec<PathBuf>> {
    let merge = Merge { layout, message };
    merge.refresh_index(Some("HEAD"), commit).await?;
    merge.run(merge.plain_merge(commit)).await
}

/// The files to which merged work, if it is unfinished, has added conflict markers.
pub async fn marked_paths(layout: &Layout, work: &StoredWork) -> Result<Vec<PathBuf>> {
    let Some(base) = work.base.as_ref().filter(|_| work.is_unfinished) else {
        return Ok(Vec::new());
    };
    let words = ["diff-tree", "-r", "-z", "--name-only", "-G^<<<<<<< ", base, &work.commit, "--"];
    let listing = layout.git().args(words).output().await?;

    let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
}

struct Merge<'a> {
    layout: &'a Layout,
    message: &'a str,
}

impl Merge<'_> {
    /// git-lfs installs hooks, which would ask its server about the new commits.
    fn git(&self, words: &[&str]) -> Git {
        let git = self.layout.git().by_agentd().setting("core.hooksPath", "/dev/null");
        git.setting("gc.auto", "0").setting("maintenance.auto", "false").args(words)
    }

    async fn fetch(&self, work: &StoredWork) -> Result<()> {
        if let Some(base) = &work.base
            && self.git(&["cat-file", "-e", base]).run().await.is_err()
        {
            work.mirror.lend(self.git(&[]), base).await?;
        }
        self.git(&["bundle", "unbundle"]).args([&work.bundle]).run().await
    }

    /// git merges into no file that looks edited. Without git-lfs an LFS file does, so each that
    /// differs between `base` and `commit` becomes its pointer again.
    async fn refresh_index(&self, base: Option<&str>, commit: &str) -> Result<()> {
        self.layout.refresh_index().await?;

        let Some(base) = base else { return Ok(()) };
        if !self.layout.description()?.uses_lfs() {
            return Ok(());
        }
        let words = ["diff-tree", "-r", "-z", "--name-only", base, commit, "--"];
        let changed = self.git(&words).output().await?;
        let reset = self.git(&["checkout-index", "-q", "-f", "-u", "-z", "--stdin"]);
        reset.input(changed).allow_exit(1).run().await
    }

    async fn command(&self, work: &StoredWork) -> Result<Git> {
        let StoredWork { commit, base, .. } = work;
        let Some(base) = base else { return Ok(self.plain_merge(commit)) };
        let head = self.git(&["rev-parse", "-q", "--verify", "HEAD"]).allow_exit(1).text().await?;
        if head.is_empty() {
            return Ok(self.plain_merge(commit));
        }
        if self.git(&["rev-list", "-1", base, "--not", &head]).text().await?.is_empty() {
            return Ok(self.plain_merge(commit));
        }

        // A merge would bring commits that the remote has dropped, or those of another branch.
        let tree = format!("{commit}^{{tree}}");
        let squash = self.git(&["commit-tree", "-m", self.message, "-p", base, &tree]);
        let squashed = squash.text().await?;
        Ok(self.git(&["cherry-pick", "--keep-redundant-commits", &squashed]))
    }

    fn plain_merge(&self, commit: &str) -> Git {
        let words = ["merge", "-q", "--no-edit", "--allow-unrelated-histories", "-m", self.message];
        self.git(&words).args([commit])
    }

    async fn run(&self, command: Git) -> Result<Vec<PathBuf>> {
        let Err(error) = command.run().await else { return Ok(Vec::new()) };
        let index = Index::read(self.layout.git()).await?;
        if index.conflicts.is_empty() {
            return Err(error);
        }

        self.commit_conflicts(&index).await?;
        Ok(index.conflicts.iter().map(PathBuf::from).collect())
    }

    async fn commit_conflicts(&self, index: &Index) -> Result<()> {
        let mut files = Vec::new();
        let mut submodules = Vec::new();
        for path in &index.conflicts {
            let name = terminated(Path::new(path));
            match &index.paths[path] {
                Some(commit) => {
                    submodules.extend(format!("{SUBMODULE_MODE} {commit}\t").bytes().chain(name))
                }
                None => files.extend(name),
            }
        }

        let update = |options: &[&str]| self.git(&["update-index", "-z"]).args(options);
        update(&["--index-info"]).input(submodules).run().await?;
        update(&["--add", "--remove", "--replace", "--stdin"]).input(files).run().await?;
        let message = format!("{}, with conflicts", self.message);
        self.git(&["commit", "-q", "--allow-empty", "-m", &message]).run().await
    }
}
