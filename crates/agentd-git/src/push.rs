//! Adds saved work to a branch of the remote, and never by force.

use std::path::Path;

use anyhow::Result;

use crate::command::Git;
use crate::mirror::Mirror;
use crate::overtaken::Overtaken;
use crate::remote::Remote;

pub struct Push<'a> {
    pub remote: &'a Remote,
    pub bundle: &'a Path,
    pub commit: &'a str,
    pub branch: &'a str,
}

impl Push<'_> {
    /// `head` is where the remote has the branch, if it does. `scratch` is a free path.
    pub async fn run(&self, mirror: &Mirror, scratch: &Path, head: Option<&String>) -> Result<()> {
        let Self { remote, bundle, commit, branch } = *self;
        mirror.unbundle_beside(scratch, bundle, commit).await?;

        if let Some(head) = head {
            if contains(scratch, head, commit).await? {
                return Ok(());
            }
            if !contains(scratch, commit, head).await? {
                return Err(Overtaken { branch: branch.to_owned() }.into());
            }
        }

        let words = [
            "push",
            "--progress",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--no-signed",
            "--",
            remote.url.as_str(),
        ];
        let push = remote
            .git()?
            .env("GIT_DIR", scratch)
            .args(words)
            .args([format!("{commit}:refs/heads/{branch}")]);
        push.run().await.map_err(|error| remote.explain(&error))
    }
}

async fn contains(repository: &Path, tip: &str, commit: &str) -> Result<bool> {
    let lacking = Git::isolated(repository).args(["rev-list", "-1", commit, "--not", tip]);
    Ok(lacking.text().await?.is_empty())
}
