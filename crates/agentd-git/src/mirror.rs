//! A bare copy of a remote's branches and tags. All of its objects are in packs.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_host::{blocking, file, tree};
use anyhow::Result;

use crate::command::Git;
use crate::refs::Refs;
use crate::remote::Remote;

/// Exists only while the mirror is whole, and says what it holds.
const REFS_FILE: &str = "agentd-refs.json";

pub struct Mirror(pub PathBuf);

impl Mirror {
    pub fn refs(&self) -> Option<Refs> {
        serde_json::from_slice(&fs::read(self.0.join(REFS_FILE)).ok()?).ok()
    }

    /// Follows the remote, which has just advertised `advertised`.
    pub async fn update(&self, remote: &Remote, advertised: &Refs) -> Result<()> {
        let known = self.refs();
        if known.as_ref().is_some_and(|known| known.same_history(advertised)) {
            return Ok(());
        }
        file::optional(fs::remove_file(self.0.join(REFS_FILE)))?;
        // Whatever an interrupted fetch or a damaged disk did to it, a new clone mends.
        let is_usable = known.is_some_and(|known| !known.ids.is_empty());
        let everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        if !is_usable || self.fetch(remote, &everything).await.is_err() {
            self.clone_afresh(remote).await?;
        }
        if has_loose_objects(&self.0)? {
            self.git().args(["repack", "-d"]).run().await?;
        }
        let listing = self.git().args(["show-ref", "-d"]).allow_exit(1).text().await?;
        Ok(file::replace(&self.0.join(REFS_FILE), &serde_json::to_vec(&Refs::parse(&listing))?)?)
    }

    /// The commit for an id, or for a ref that is neither a branch nor a tag.
    pub async fn find(&self, remote: &Remote, name: &str) -> Result<String> {
        let commit_of = |name: &str| {
            self.git().args(["rev-parse", "--verify", &format!("{name}^{{commit}}")]).text()
        };
        if name.bytes().all(|byte| byte.is_ascii_hexdigit())
            && let Ok(commit) = commit_of(name).await
        {
            return Ok(commit);
        }
        self.fetch(remote, &[&format!("+{name}:refs/agentd/wanted")])
            .await
            .map_err(|error| remote.explain(&error))?;
        commit_of("refs/agentd/wanted").await
    }

    /// The work goes into `scratch`, so that no later session finds it in the mirror.
    pub async fn push(
        &self,
        remote: &Remote,
        scratch: &Path,
        bundle: &Path,
        commit: &str,
        branch: &str,
    ) -> Result<()> {
        let format =
            if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        Git::isolated(scratch).args(["init", "-q", "--bare", "--template=", format]).run().await?;
        fs::write(
            scratch.join("objects/info/alternates"),
            self.0.join("objects").as_os_str().as_encoded_bytes(),
        )?;
        file::optional(fs::copy(self.0.join("shallow"), scratch.join("shallow")))?;
        Git::isolated(scratch).args(["bundle", "unbundle"]).args([bundle]).run().await?;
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

    pub async fn discard(&self) -> Result<()> {
        let folder = self.0.clone();
        Ok(blocking(move || tree::remove(&folder)).await?)
    }

    fn git(&self) -> Git {
        Git::isolated(&self.0)
    }

    async fn fetch(&self, remote: &Remote, refspecs: &[&str]) -> Result<()> {
        let words = [
            "fetch",
            "--progress",
            "--prune",
            "--no-tags",
            "--update-shallow",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--",
        ];
        packed(remote.git()?)
            .env("GIT_DIR", &self.0)
            .args(words)
            .args([remote.url.as_str()])
            .args(refspecs)
            .run()
            .await
    }

    async fn clone_afresh(&self, remote: &Remote) -> Result<()> {
        self.discard().await?;
        let words = [
            "clone",
            "--progress",
            "--bare",
            "--no-local",
            "--template=",
            "--",
            remote.url.as_str(),
        ];
        packed(remote.git()?)
            .args(words)
            .args([&self.0])
            .run()
            .await
            .map_err(|error| remote.explain(&error))
    }
}

/// Keeps every object in a pack, and lets nothing repack behind a reader's back.
fn packed(git: Git) -> Git {
    git.setting("fetch.unpackLimit", "1")
        .setting("gc.autoDetach", "false")
        .setting("maintenance.autoDetach", "false")
        .setting("gc.cruftPacks", "true")
}

/// A server that is a plain folder of files hands them over as they are.
fn has_loose_objects(mirror: &Path) -> Result<bool> {
    Ok(fs::read_dir(mirror.join("objects"))?.flatten().any(|entry| entry.file_name().len() == 2))
}
