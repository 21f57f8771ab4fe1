//! A checkout, and beside it our own record of how it began.
//!
//! ```text
//! repo/   the clone that the session gets; it shares no inode with anything
//! base/   a bare repository with the same objects, the start's index, and every file's stamp
//! ```
//!
//! The clone's `.git` is written directly. That gives what `git clone` gives with one process
//! instead of five, and updates a spare by the same steps that make a new one.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agentd_core::container;
use agentd_core::names::ProfileName;
use agentd_core::repo::RepoUrl;
use agentd_core::text::short_digest;
use agentd_host::file::optional;
use agentd_host::{blocking, file, tree};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::command::{Git, quoted};
use crate::mirror::Mirror;
use crate::refs::{Refs, Target};
use crate::stamps::Stamps;

pub const RUNA_LINK: &str = ".runa";
const ORIGIN_FILE: &str = "origin.json";
const ATTRIBUTES: &str = ".gitattributes";

#[derive(Clone)]
pub struct Workspace(pub(crate) PathBuf);

/// Everything that decides what a fresh checkout holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub profile: ProfileName,
    pub url: RepoUrl,
    pub refs: Refs,
    pub target: Target,
}

/// What a finished checkout is.
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub origin: Origin,
    /// The text of each `.gitattributes`.
    pub attributes: BTreeMap<String, String>,
}

impl Description {
    pub fn uses_lfs(&self) -> bool {
        let lines = self.attributes.values().flat_map(|text| text.lines());
        let mut rules = lines.filter(|line| !line.trim_start().starts_with('#'));
        rules.any(|rule| rule.contains("filter=lfs"))
    }
}

impl Workspace {
    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn repo(&self) -> PathBuf {
        self.0.join("repo")
    }

    pub(crate) fn base(&self) -> PathBuf {
        self.0.join("base")
    }

    pub(crate) fn stamps_file(&self) -> PathBuf {
        self.base().join("stamps")
    }

    /// Holds what the index of the submodule at `folder` listed at the start.
    pub(crate) fn submodule_listing(&self, folder: &Path) -> PathBuf {
        self.base().join(format!("submodule-{}", short_digest(folder.as_os_str().as_bytes())))
    }

    /// git in the clone, while that is still ours.
    pub(crate) fn git(&self) -> Git {
        Git::isolated(&self.repo().join(".git")).in_tree(&self.repo())
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        fs::create_dir(&self.0)?;
        fs::create_dir(self.repo())?;
        // While it is empty, so that no file needs a new label later.
        agentd_host::selinux::open_to_containers(&self.repo())
    }

    pub(crate) fn description(&self) -> Result<Description> {
        Ok(serde_json::from_slice(&fs::read(self.base().join(ORIGIN_FILE))?)?)
    }

    /// Makes this a fresh checkout of `origin`, reusing what an earlier call left.
    pub(crate) async fn bring_up(&self, mirror: &Mirror, origin: &Origin) -> Result<Description> {
        let earlier = match self.description() {
            Ok(description) if description.origin == *origin => return Ok(description),
            earlier => earlier.ok(),
        };
        if let Some(earlier) = earlier
            && let Ok(updated) = self.update(earlier, mirror, origin).await
        {
            return Ok(updated);
        }
        self.empty().await?;
        self.write_repositories(mirror, origin).await?;
        let tree = match &origin.target.commit {
            Some(commit) => commit.clone(),
            None => self.git().args(["mktree"]).text().await?,
        };
        self.check_out(None, &tree, origin).await?;
        let this = self.clone();
        let attributes = blocking(move || {
            Stamps::take(&this.repo(), &this.stamps_file()).map(|stamps| this.attributes(&stamps))
        });
        self.describe(origin, attributes.await?)
    }

    /// Looks only at the files that differ between the two commits.
    async fn update(
        &self,
        earlier: Description,
        mirror: &Mirror,
        origin: &Origin,
    ) -> Result<Description> {
        let commits = earlier.origin.target.commit.as_ref().zip(origin.target.commit.as_ref());
        let (from, to) = commits.context("the repository was empty, or is now")?;
        self.trust_index()?;
        self.write_repositories(mirror, origin).await?;
        let diff =
            self.git().args(["diff-tree", "-r", "-z", "--name-status", from, to, "--"]).output();
        let ((), diff) = tokio::try_join!(self.check_out(Some(from), to, origin), diff)?;
        let (mut written, mut removed) = (vec![".git".into()], Vec::new());
        let mut fields = diff.split(|byte| *byte == 0);
        while let Some((status, path)) = fields.next().zip(fields.next()) {
            let path = Path::new(OsStr::from_bytes(path));
            ensure!(!path.ends_with(ATTRIBUTES), "new attributes can change any file");
            if status == b"D" { &mut removed } else { &mut written }.push(path.to_owned());
        }
        let this = self.clone();
        blocking(move || Stamps::renew(&this.repo(), &this.stamps_file(), &written, &removed))
            .await?;
        self.describe(origin, earlier.attributes)
    }

    /// git reads every file again that was written in the same second as its index. Nothing has
    /// touched a spare's, and the checkout that follows gives the index its true time back.
    fn trust_index(&self) -> io::Result<()> {
        let later = SystemTime::now() + Duration::from_secs(1);
        fs::File::open(self.repo().join(".git/index"))?.set_modified(later)
    }

    /// The clone's folder stays, because a container may have it mounted.
    async fn empty(&self) -> io::Result<()> {
        let this = self.clone();
        blocking(move || {
            tree::remove(&this.base())?;
            fs::read_dir(this.repo())?.try_for_each(|entry| tree::remove(&entry?.path()))
        })
        .await
    }

    /// `from` is the commit that is checked out, if one is.
    async fn check_out(&self, from: Option<&str>, to: &str, origin: &Origin) -> Result<()> {
        let files =
            self.git().setting("checkout.workers", "0").args(["read-tree", "--reset", "-u"]);
        // The index in `base` has no file times, so git trusts none of them later.
        let index = Git::isolated(&self.base()).args(["read-tree", to]);
        tokio::try_join!(files.args(from).args([to]).run(), index.run())?;
        match symlink(container::runa(&origin.profile), self.repo().join(RUNA_LINK)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!(
                    "the repository has its own {RUNA_LINK}, where agentd puts the link to the \
                     record; remove it from the repository"
                )
            }
            linked => Ok(linked?),
        }
    }

    async fn write_repositories(&self, mirror: &Mirror, origin: &Origin) -> Result<()> {
        let (this, mirror, origin) = (self.clone(), mirror.0.clone(), origin.clone());
        blocking(move || this.lay_out(&mirror, &origin)).await.context("cannot write the clone")
    }

    fn lay_out(&self, mirror: &Path, origin: &Origin) -> io::Result<()> {
        let (git, base) = (self.repo().join(".git"), self.base());
        optional(fs::remove_file(base.join(ORIGIN_FILE)))?;
        optional(fs::remove_file(self.repo().join(RUNA_LINK)))?;
        for repository in [&git, &base] {
            // Not recursively from the top: a stopped session's folder must stay removed.
            fs::create_dir(repository).or_else(|_| tree::remove(&repository.join("refs")))?;
            fs::create_dir_all(repository.join("objects/pack"))?;
            fs::create_dir(repository.join("refs"))?;
            optional(fs::remove_file(repository.join("shallow")))?;
            optional(fs::copy(mirror.join("shallow"), repository.join("shallow")))?;
        }
        match_packs(mirror, &base, |from, to| fs::hard_link(from, to))?;
        match_packs(mirror, &git, |from, to| fs::copy(from, to).map(drop))?;
        fs::write(base.join("HEAD"), "ref: refs/heads/none\n")?;
        fs::write(base.join("config"), core_config(&origin.refs))?;
        fs::create_dir_all(git.join("hooks"))?;
        for (name, content) in clone_files(origin) {
            let path = git.join(name);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, content)?;
        }
        Ok(())
    }

    fn attributes(&self, stamps: &Stamps) -> BTreeMap<String, String> {
        let read = |path: &Path| {
            let file = file::open_regular(&self.repo().join(path)).ok()?;
            let text = file::read_at_most(file, 10 << 20).ok()?;
            Some((path.display().to_string(), String::from_utf8_lossy(&text).into_owned()))
        };
        stamps.paths().filter(|path| path.ends_with(ATTRIBUTES)).filter_map(read).collect()
    }

    /// The last step, which marks the checkout as finished.
    fn describe(
        &self,
        origin: &Origin,
        attributes: BTreeMap<String, String>,
    ) -> Result<Description> {
        let description = Description { origin: origin.clone(), attributes };
        file::replace(&self.base().join(ORIGIN_FILE), &serde_json::to_vec(&description)?)?;
        Ok(description)
    }

    /// Takes the clone as it is now for the start, after handing it to `owner` if there is one.
    pub(crate) async fn restamp(&self, owner: Option<(u32, u32)>) -> io::Result<()> {
        let this = self.clone();
        blocking(move || {
            owner.map(|(uid, gid)| tree::chown(&this.repo(), uid, gid)).transpose()?;
            Stamps::take(&this.repo(), &this.stamps_file()).map(drop)
        })
        .await
    }
}

/// Gives `repository` exactly the packs of `mirror`. A pack's name is its content's hash.
fn match_packs(
    mirror: &Path,
    repository: &Path,
    add: impl Fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let (source, target) = (mirror.join("objects/pack"), repository.join("objects/pack"));
    for entry in fs::read_dir(&target)? {
        let name = entry?.file_name();
        if !source.join(&name).exists() {
            fs::remove_file(target.join(name))?;
        }
    }
    for entry in fs::read_dir(&source)? {
        let name = PathBuf::from(entry?.file_name());
        let is_needed = name.extension().is_some_and(|kind| kind == "pack" || kind == "idx");
        if is_needed && !target.join(&name).exists() {
            add(&source.join(&name), &target.join(&name))?;
        }
    }
    Ok(())
}

fn core_config(refs: &Refs) -> String {
    let (version, extensions) =
        if refs.uses_sha256() { (1, "[extensions]\n\tobjectformat = sha256\n") } else { (0, "") };
    format!(
        "[core]\n\trepositoryformatversion = {version}\n\tfilemode = true\n\tbare = \
         false\n{extensions}"
    )
}

fn clone_files(Origin { profile, url, refs, target }: &Origin) -> Vec<(String, String)> {
    let mut config = core_config(refs);
    config += &format!("[user]\n\tname = {profile}\n\temail = {profile}@agentd.invalid\n");
    config += &format!(
        "[remote \"origin\"]\n\turl = {}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n",
        quoted(url.as_str())
    );
    let mut files = vec![
        ("packed-refs".into(), refs.packed_for_clone()),
        ("info/exclude".into(), format!("/{RUNA_LINK}\n")),
    ];
    let commit = target.commit.as_ref().map(|commit| format!("{commit}\n"));
    if let Some(branch) = &target.branch {
        let name = format!("refs/heads/{branch}");
        config += &format!(
            "[branch {}]\n\tremote = origin\n\tmerge = {}\n",
            quoted(branch),
            quoted(&name)
        );
        files.push(("HEAD".into(), format!("ref: {name}\n")));
        files.extend(commit.map(|commit| (name, commit)));
    } else {
        files.extend(commit.map(|commit| ("HEAD".into(), commit)));
    }
    if let Some(default) = refs.default_branch.as_ref().filter(|name| refs.has_branch(name)) {
        files.push((
            "refs/remotes/origin/HEAD".into(),
            format!("ref: refs/remotes/origin/{default}\n"),
        ));
    }
    files.push(("config".into(), config));
    files
}
