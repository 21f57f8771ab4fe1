//! A repository that is a clone on this machine, and so has an upstream of its own.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_core::names::GitRef;
use agentd_core::repo::RepoUrl;
use anyhow::{Context, Result};

use crate::borrow::init_borrowing;
use crate::command::{Git, quoted};

pub struct LocalClone {
    folder: PathBuf,
    config: Vec<(String, String)>,
}

impl LocalClone {
    /// `None` for a repository on a server.
    pub async fn at(url: &RepoUrl) -> Result<Option<Self>> {
        let Some(folder) = url.local_path().filter(|folder| folder.is_dir()) else {
            return Ok(None);
        };
        let config = git(&folder).read_config(r"^(remote\..*|extensions\.partialclone)$").await?;
        Ok(Some(Self { folder, config }))
    }

    fn setting(&self, key: &str) -> Option<&str> {
        self.config.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// What git resolves this clone's relative submodule URLs against, without any password.
    pub async fn upstream(&self) -> Result<Option<RepoUrl>> {
        if self.config.is_empty() {
            return Ok(None);
        }

        let branch = git(&self.folder).args(["branch", "--show-current"]).text().await?;
        let lookup = git(&self.folder).args(["config", &format!("branch.{branch}.remote")]);
        let remote = lookup.allow_exit(1).text().await?;

        let url =
            self.setting(&format!("remote.{remote}.url")).or(self.setting("remote.origin.url"));
        Ok(url.and_then(|url| RepoUrl::without_secrets(url, |path| self.folder.join(path))))
    }

    /// If this is a partial clone, where it gets the objects that it lacks.
    pub fn promisor(&self) -> Option<String> {
        let promises = self.config.iter().filter(|(_, value)| value == "true");
        let named = promises
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".promisor"))
            .next();
        let remote = named.or(self.setting("extensions.partialclone"))?;
        let url = self.setting(&format!("remote.{remote}.url"))?;

        let checked = RepoUrl::without_secrets(url, |path| self.folder.join(path))?;
        Some(if checked.is_local() { checked.to_string() } else { url.to_owned() })
    }

    /// Makes `folder` a repository with this one's refs and objects, which gets the missing ones
    /// from `promisor`. Having the clone itself get them would fill it up, and would run whatever
    /// its config names.
    pub async fn make_substitute(&self, folder: &Path, promisor: &str) -> Result<()> {
        let ask =
            ["rev-parse", "--show-object-format", "--path-format=absolute", "--git-common-dir"];
        let answer = git(&self.folder).args(ask).text().await?;
        let (format, git_dir) = answer.split_once('\n').context("git names no repository")?;
        init_borrowing(folder, Path::new(git_dir), format).await?;

        let listing = git(&self.folder).args(["show-ref", "--head"]).allow_exit(1).text().await?;
        let mut refs = String::new();
        for line in listing.lines() {
            match line.strip_suffix(" HEAD") {
                Some(commit) => fs::write(folder.join("HEAD"), format!("{commit}\n"))?,
                None => refs += &format!("{line}\n"),
            }
        }
        fs::write(folder.join("packed-refs"), refs)?;

        // Not through `git config`, whose command line would show a password in the URL.
        let config = fs::read_to_string(folder.join("config"))?;
        let url = quoted(promisor);
        let remote = format!("[remote \"origin\"]\n\turl = {url}\n\tpromisor = true\n");
        Ok(fs::write(folder.join("config"), config + &remote)?)
    }
}

/// Whether `url` is a working copy with edits that a run on `wanted` would have got, had they
/// been committed.
pub async fn has_uncommitted_edits(url: &RepoUrl, wanted: Option<&GitRef>) -> Result<bool> {
    let Some(folder) = url.local_path().filter(|folder| folder.join(".git").exists()) else {
        return Ok(false);
    };

    if let Some(wanted) = wanted.map(GitRef::as_str).filter(|wanted| *wanted != "HEAD") {
        let branch = git(&folder).args(["branch", "--show-current"]).text().await?;
        if wanted.trim_start_matches("refs/heads/") != branch {
            return Ok(false);
        }
    }

    // A session may have written this config, so nothing that it names is run.
    let mut status = git(&folder).env("GIT_NO_LAZY_FETCH", "1").setting("core.fsmonitor", "false");
    for (key, _) in git(&folder).read_config(r"^filter\.").await? {
        status = status.setting(&key, "");
    }

    let status = status.args(["--no-optional-locks", "status", "--porcelain", "--no-renames"]);
    let changes = status.args(["--untracked-files=normal", "--ignore-submodules=dirty"]).output();
    Ok(!changes.await?.is_empty())
}

fn git(folder: &Path) -> Git {
    Git::as_user().in_folder(folder)
}
