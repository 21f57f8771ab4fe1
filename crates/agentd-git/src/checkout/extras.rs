//! Submodules and LFS files. They come from their real servers on every run.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_core::repo::RepoUrl;
use agentd_host::{blocking, tree};
use anyhow::{Context, Result};

use crate::command::Git;
use crate::index::Index;
use crate::layout::Layout;
use crate::local::LocalClone;
use crate::origin::Description;
use crate::remote::Remote;
use crate::shortage::Shortage;

struct Extras<'a> {
    layout: &'a Layout,
    remote: &'a Remote,
}

/// Says whether there were any.
pub async fn fetch(
    layout: &Layout,
    description: &Description,
    remote: &Remote,
    wants_submodules: bool,
) -> Result<bool> {
    let extras = Extras { layout, remote };

    let has_submodules = wants_submodules && extras.has_submodules(Path::new(""));
    if has_submodules {
        let fetched = extras.submodules().await.map_err(|error| remote.explain(&error));
        fetched.context("cannot check out the submodules (submodules = false skips them)")?;
    }

    let has_lfs = description.uses_lfs();
    if has_lfs {
        extras.lfs_files().await?;
    }
    if !has_submodules && !has_lfs {
        return Ok(false);
    }

    // From a source on this machine, git and git-lfs link objects instead of copying them. The
    // session could then write to the operator's own files, and they would keep their SELinux label.
    let git_folder = layout.repo().join(".git");
    let copied = blocking(move || tree::break_hard_links(&git_folder)).await;
    copied.context("cannot copy the objects of submodules and LFS files")?;
    Ok(true)
}

impl Extras<'_> {
    /// `folder` is the clone's top, or a submodule.
    fn git(&self, folder: &Path) -> Result<Git> {
        // A repository from a server must not name one on this machine.
        let local_sources = if self.remote.url.is_local() { "always" } else { "never" };
        let git = self
            .remote
            .git_for_lfs()?
            .in_folder(&self.layout.repo().join(folder))
            .setting("protocol.file.allow", local_sources)
            .setting("core.autocrlf", "false")
            .env("GIT_LFS_FORCE_PROGRESS", "1");

        // Where git-lfs is missing, this makes a submodule's LFS file an error instead of a
        // pointer.
        Ok(git
            .setting("lfs.skipDownloadErrors", "false")
            .setting("filter.lfs.process", "git-lfs filter-process")
            .setting("filter.lfs.required", "true")
            .setting("filter.lfs.clean", "git-lfs clean -- %f"))
    }

    async fn lfs_files(&self) -> Result<()> {
        match Git::as_user().args(["lfs", "version"]).run().await {
            Err(error) if Shortage::of(&error).is_some() => return Err(error),
            Err(_) => anyhow::bail!("the repository uses Git LFS; install git-lfs on the host"),
            Ok(()) => {}
        }

        let fetched = self.git(Path::new(""))?.args(["lfs", "pull"]).run().await;
        fetched
            .map_err(|error| self.remote.explain(&error))
            .context("cannot check out the LFS files")
    }

    fn has_submodules(&self, folder: &Path) -> bool {
        self.layout.repo().join(folder).join(".gitmodules").is_file()
    }

    /// Level by level, because each level's URLs are known only once the one above is there.
    async fn submodules(&self) -> Result<()> {
        self.register_against_upstream().await?;

        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let listing = self.git(&folder)?.args(Index::LIST).output().await?;
            if folder != Path::new("") {
                fs::write(self.layout.submodule_listing(&folder), &listing)?;
            }
            if !self.has_submodules(&folder) {
                continue;
            }

            self.git(&folder)?.args(["submodule", "init"]).run().await?;
            self.update(&folder).await?;

            let index = Index::parse(listing)?;
            let inner = index.submodules().map(|path| folder.join(path));
            folders
                .extend(inner.filter(|path| self.layout.repo().join(path).join(".git").exists()));
        }
        Ok(())
    }

    /// A relative URL starts from where a local clone came from, not from where it lies.
    async fn register_against_upstream(&self) -> Result<()> {
        let Some(clone) = LocalClone::at(&self.remote.url).await? else { return Ok(()) };
        let Some(upstream) = clone.upstream().await? else { return Ok(()) };

        let set_origin = |url: &RepoUrl| {
            self.layout.git().args(["config", "remote.origin.url", url.as_str()]).run()
        };
        set_origin(&upstream).await?;
        self.git(Path::new(""))?.args(["submodule", "init"]).run().await?;
        set_origin(&self.remote.url).await
    }

    /// Checks out the submodules that `folder` has registered.
    async fn update(&self, folder: &Path) -> Result<()> {
        let words = ["submodule", "update", "--checkout", "--progress"];
        let as_written = self.git(folder)?.args(words);
        let rerouted = self.urls_for_the_token(folder).await?;
        if rerouted.is_empty() {
            return as_written.run().await;
        }

        let mut with_token = self.git(folder)?.args(words);
        for (key, url) in &rerouted {
            with_token = with_token.setting(key, url.as_str());
        }
        match with_token.run().await {
            // The user's ssh key may reach a repository that the token does not.
            Err(error) => as_written.run().await.or(Err(error)),
            Ok(()) => Ok(()),
        }
    }

    /// The settings that send ssh URLs of the token's own host to where the token works.
    async fn urls_for_the_token(&self, folder: &Path) -> Result<Vec<(String, RepoUrl)>> {
        let Some(token) = &self.remote.token else { return Ok(Vec::new()) };
        let urls = self.git(folder)?.read_config(r"^submodule\..*\.url$").await?;

        let reroute = |(key, url): (String, String)| {
            let url = RepoUrl::try_from(url).ok()?;
            Some((key, url.by_way_of(&token.origin)?))
        };
        Ok(urls.into_iter().filter_map(reroute).collect())
    }
}
