//! Submodules and LFS files. They come from their real servers on every run.

use anyhow::{Context, Result};

use crate::command::Git;
use crate::remote::Remote;
use crate::workspace::{Description, Workspace};

/// Says whether there were any.
pub async fn fetch(
    workspace: &Workspace,
    description: &Description,
    remote: &Remote,
) -> Result<bool> {
    let has_submodules = workspace.repo().join(".gitmodules").is_file();
    let lines = description.attributes.values().flat_map(|text| text.lines());
    let has_lfs = lines
        .filter(|line| !line.trim_start().starts_with('#'))
        .any(|line| line.contains("filter=lfs"));
    if !has_submodules && !has_lfs {
        return Ok(false);
    }
    let lfs_is_installed = Git::as_user().args(["lfs", "version"]).run().await.is_ok();
    let git = || -> Result<Git> {
        let git = remote
            .git()?
            .in_folder(&workspace.repo())
            .setting("core.autocrlf", "false")
            .env("GIT_LFS_FORCE_PROGRESS", "1");
        // Where git-lfs is missing, this makes a submodule's LFS file an error instead of a
        // pointer.
        Ok(git
            .setting("lfs.skipDownloadErrors", "false")
            .setting("filter.lfs.process", "git-lfs filter-process")
            .setting("filter.lfs.required", "true")
            .setting("filter.lfs.clean", "git-lfs clean -- %f"))
    };
    if has_submodules {
        // A repository from a server must not name one on this machine.
        let git = git()?
            .setting("protocol.file.allow", if remote.url.is_local() { "always" } else { "never" });
        let fetched = git
            .args(["submodule", "update", "--init", "--recursive", "--checkout", "--progress"])
            .run()
            .await;
        fetched
            .map_err(|error| remote.explain(&error))
            .context("cannot check out the submodules")?;
    }
    if has_lfs {
        anyhow::ensure!(
            lfs_is_installed,
            "the repository uses Git LFS; install git-lfs on the host"
        );
        let fetched = git()?.args(["lfs", "pull"]).run().await;
        fetched
            .map_err(|error| remote.explain(&error))
            .context("cannot check out the LFS files")?;
    }
    Ok(true)
}
