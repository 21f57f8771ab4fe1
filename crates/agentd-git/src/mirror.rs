//! A bare copy of a remote's branches and tags. All of its objects are in packs.
//!
//! Saved work builds on commits that the remote may have dropped since. So no failure deletes a
//! mirror, and only [`Mirror::sweep`], which is told what to keep, deletes an object.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_host::{blocking, file, tree};
use anyhow::Result;

use crate::borrow::init_borrowing;
use crate::command::Git;
use crate::layout::remove_folder;
use crate::refs::{Refs, is_hex};
use crate::remote::Remote;
use crate::shortage::Shortage;

/// Exists only while the mirror is whole, and says what it holds.
const REFS_FILE: &str = "agentd-refs.json";
const SWEPT_FILE: &str = "agentd-swept";
const KEPT_REFS: &str = "refs/agentd/kept/";

const SWEEP_PERIOD: Duration = Duration::from_secs(7 * 86_400);
/// Each fetch adds one. git's own gc has the same limit.
const MAX_PACKS: usize = 50;

pub struct Mirror {
    folder: PathBuf,
}

impl Mirror {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// `None` unless the mirror is whole.
    pub fn refs(&self) -> Option<Refs> {
        let stored = fs::read(self.folder.join(REFS_FILE)).ok()?;
        serde_json::from_slice(&stored).ok()
    }

    /// Follows the remote, which has just advertised `advertised`.
    pub async fn update(&self, remote: &Remote, advertised: &Refs) -> Result<()> {
        let known = self.refs();
        if known.as_ref().is_some_and(|known| known.same_history(advertised)) {
            return Ok(());
        }
        if !self.can_hold(advertised)? {
            return self.rebuild(remote).await;
        }

        file::optional(fs::remove_file(self.folder.join(REFS_FILE)))?;
        if known.is_none() {
            self.remove_leftovers().await?;
        }

        let everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        let mut fetched = self.fetch(remote, &everything).await;
        if fetched.is_err() {
            self.remove_leftovers().await?;
            fetched = self.fetch(remote, &everything).await;
        }
        match fetched {
            Ok(()) => self.finish().await,
            Err(_) if self.fails_fsck(&["--connectivity-only"]).await? => {
                self.rebuild(remote).await
            }
            Err(error) => Err(error),
        }
    }

    /// Clones again if git finds damage.
    pub async fn repair(&self, remote: &Remote) -> Result<()> {
        if self.fails_fsck(&[]).await? { self.rebuild(remote).await } else { Ok(()) }
    }

    /// The commit for an id, or for a ref that is neither a branch nor a tag.
    pub async fn find(&self, remote: &Remote, name: &str) -> Result<String> {
        let commit_of = |name: &str| {
            self.git().args(["rev-parse", "--verify", &format!("{name}^{{commit}}")]).text()
        };
        if is_hex(name)
            && let Ok(commit) = commit_of(name).await
        {
            return Ok(commit);
        }

        file::optional(fs::remove_file(self.folder.join("refs/agentd/wanted.lock")))?;
        self.fetch(remote, &[&format!("+{name}:refs/agentd/wanted")]).await?;
        self.repack_if_untidy().await?;
        commit_of("refs/agentd/wanted").await
    }

    /// Whether `commit` is here, though no branch or tag of the remote leads to it.
    pub async fn has_orphan(&self, commit: &str) -> bool {
        let words = ["rev-list", "-1", commit, "--not", "--branches", "--tags"];
        self.git().args(words).text().await.is_ok_and(|own| !own.is_empty())
    }

    /// The newest ancestor of `commit` that a merge of `others` would have, if they share any.
    pub async fn merge_base(
        &self,
        commit: &str,
        others: impl Iterator<Item = &str>,
    ) -> Result<Option<String>> {
        let lookup = self.git().args(["merge-base", commit]).args(others).allow_exit(1);
        Ok(Some(lookup.text().await?).filter(|found| !found.is_empty()))
    }

    /// Has `git` fetch `commit` from here, though no ref may lead to it.
    pub async fn lend(&self, git: Git, commit: &str) -> Result<()> {
        let options =
            ["--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
        let fetch = git.setting("protocol.version", "2").args(["fetch", "-q"]).args(options);
        fetch.args([&self.folder]).args([commit]).run().await
    }

    /// Takes `commit` from another profile's mirror of the same remote, unless it is here.
    pub async fn borrow_from(&self, lender: &Self, commit: &str) -> Result<()> {
        if self.git().args(["cat-file", "-e", commit]).run().await.is_ok() {
            return Ok(());
        }
        lender.lend(self.git().setting("fetch.unpackLimit", "1"), commit).await
    }

    /// Makes `scratch` a repository with the mirror's objects, of which `commit` shows the kind.
    /// What git writes there, no later session finds in the mirror.
    pub async fn open_beside(&self, scratch: &Path, commit: &str) -> Result<()> {
        let object_format = if commit.len() == 64 { "sha256" } else { "sha1" };
        init_borrowing(scratch, &self.folder, object_format).await
    }

    pub async fn unbundle_beside(&self, scratch: &Path, bundle: &Path, commit: &str) -> Result<()> {
        self.open_beside(scratch, commit).await?;
        Git::isolated(scratch).args(["bundle", "unbundle"]).args([bundle]).run().await
    }

    pub fn is_due_for_sweep(&self) -> bool {
        // Nothing writes HEAD after the clone.
        let last =
            [SWEPT_FILE, "HEAD"].iter().find_map(|name| self.folder.join(name).metadata().ok());
        let age = last.and_then(|last| last.modified().ok()?.elapsed().ok());
        age.is_some_and(|age| age > SWEEP_PERIOD)
    }

    /// Deletes the objects that neither the remote's refs nor the commits in `kept` lead to.
    pub async fn sweep(&self, kept: &HashSet<String>) -> Result<()> {
        // First, so that a mirror on which this fails is not tried every hour.
        fs::write(self.folder.join(SWEPT_FILE), "")?;
        self.remove_leftovers().await?;

        let asked: String = kept.iter().map(|commit| format!("{commit}\n")).collect();
        let lookup = self.git().args(["cat-file", "--batch-check=%(objectname)"]);
        let found = lookup.input(asked).text().await?;
        let present = found.lines().filter(|line| !line.ends_with(" missing"));
        let names: Vec<_> = present.map(|id| (format!("{KEPT_REFS}{id}"), id)).collect();

        // The refs last only for the repack, because each would slow every fetch.
        let create: String =
            names.iter().map(|(name, id)| format!("update {name} {id}\n")).collect();
        self.git().args(["update-ref", "--stdin"]).input(create).run().await?;
        let repacked = self.repack(&[]).await;
        tree::remove(&self.folder.join(KEPT_REFS))?;
        repacked
    }

    fn git(&self) -> Git {
        Git::isolated(&self.folder)
    }

    /// Whether there is a mirror, and with the remote's kind of hash.
    fn can_hold(&self, advertised: &Refs) -> io::Result<bool> {
        let Some(config) = file::optional(fs::read(self.folder.join("config")))? else {
            return Ok(false);
        };
        let uses_sha256 = String::from_utf8_lossy(&config).contains("objectformat = sha256");
        Ok(advertised.ids.is_empty() || uses_sha256 == advertised.uses_sha256())
    }

    async fn fails_fsck(&self, options: &[&str]) -> Result<bool> {
        match self.git().args(["fsck", "--no-dangling"]).args(options).run().await {
            Err(error) if Shortage::of(&error).is_some() => Err(error),
            checked => Ok(checked.is_err()),
        }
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
            "--no-auto-gc",
            "--",
        ];
        let fetch = |git: Git, source: &str| {
            let git = git.setting("fetch.unpackLimit", "1").env("GIT_DIR", &self.folder);
            git.args(words).args([source]).args(refspecs)
        };
        remote.transfer(&self.sibling("stand-in"), fetch).await
    }

    /// A new clone takes this one's place once it is whole, with all that is sound in this one.
    async fn rebuild(&self, remote: &Remote) -> Result<()> {
        let draft = Self::at(self.sibling("draft"));
        let old = self.sibling("old");
        remove_folder(&draft.folder).await?;
        remove_folder(&old).await?;

        let words = ["clone", "--progress", "--bare", "--no-local", "--template=", "--"];
        let clone = |git: Git, source: &str| git.args(words).args([source]).args([&draft.folder]);
        remote.transfer(&self.sibling("stand-in"), clone).await?;
        draft.salvage(self).await?;
        draft.finish().await?;

        file::optional(fs::rename(&self.folder, &old))?;
        fs::rename(&draft.folder, &self.folder)?;
        Ok(remove_folder(&old).await?)
    }

    /// Takes over each pack of `damaged` that git can still read.
    async fn salvage(&self, damaged: &Self) -> Result<()> {
        let packs = damaged.packs()?;
        for pack in &packs {
            let content = tokio::fs::File::open(pack).await?;
            let taken = self.git().args(["index-pack", "--stdin"]).input_from(content).run().await;
            if taken.as_ref().is_err_and(|error| Shortage::of(error).is_some()) {
                return taken;
            }
        }

        if !packs.is_empty() {
            self.remove_leftovers().await?;
            self.repack(&["--keep-unreachable"]).await?;
        }
        Ok(())
    }

    /// Marks the mirror as whole.
    async fn finish(&self) -> Result<()> {
        self.repack_if_untidy().await?;
        let listing = self.git().args(["show-ref", "-d"]).allow_exit(1).text().await?;
        let stored = serde_json::to_vec(&Refs::parse(&listing))?;
        Ok(file::replace(&self.folder.join(REFS_FILE), &stored)?)
    }

    async fn repack_if_untidy(&self) -> Result<()> {
        // A server that is a plain folder of files hands its objects over loose.
        let mut folders = fs::read_dir(self.folder.join("objects"))?.flatten();
        let has_loose_objects = folders.any(|folder| folder.file_name().len() == 2);

        if has_loose_objects || self.packs()?.len() > MAX_PACKS {
            self.repack(&["--keep-unreachable"]).await?;
        }
        Ok(())
    }

    async fn repack(&self, options: &[&str]) -> Result<()> {
        // The new pack must be on the disk before the old ones go.
        let git = self.git().setting("core.fsync", "pack,pack-metadata");
        git.args(["repack", "-a", "-d", "-q", "-n", "--no-write-bitmap-index"])
            .args(options)
            .run()
            .await
    }

    fn packs(&self) -> io::Result<Vec<PathBuf>> {
        let listing = file::optional(fs::read_dir(self.folder.join("objects/pack")))?;
        let mut paths = Vec::new();
        for entry in listing.into_iter().flatten() {
            paths.push(entry?.path());
        }
        paths.retain(|path| path.extension().is_some_and(|kind| kind == "pack"));
        Ok(paths)
    }

    /// Removes the locks and the half-written packs of a git that was killed.
    async fn remove_leftovers(&self) -> io::Result<()> {
        let root = self.folder.clone();
        blocking(move || {
            tree::walk(&root, |tree::Entry { path, metadata }| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let is_half_pack = path.starts_with("objects")
                    && (name.starts_with("tmp_")
                        || name.starts_with(".tmp-")
                        || name.ends_with(".keep"));
                if !metadata.is_dir() && (is_half_pack || name.ends_with(".lock")) {
                    fs::remove_file(root.join(path))?;
                }
                Ok(true)
            })
        })
        .await
    }

    fn sibling(&self, name: &str) -> PathBuf {
        self.folder.with_extension(name)
    }
}
