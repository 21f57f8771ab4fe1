//! Checks a commit's files out, and stamps them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agentd_core::container;
use agentd_host::{blocking, file, tree};
use anyhow::{Context, Result, bail, ensure};

use super::repositories;
use crate::command::Git;
use crate::layout::{Layout, RUNA_LINK};
use crate::mirror::Mirror;
use crate::origin::{Description, Origin};
use crate::stamps::Stamps;

const ATTRIBUTES: &str = ".gitattributes";
const MAX_ATTRIBUTES_BYTES: u64 = 10 << 20;

/// Makes `layout` a fresh checkout of `origin`, reusing what an earlier call left.
pub async fn check_out(layout: &Layout, mirror: &Mirror, origin: &Origin) -> Result<Description> {
    let checkout = Checkout { layout, mirror, origin };
    if let Ok(earlier) = layout.description() {
        if earlier.origin == *origin {
            return Ok(earlier);
        }
        if let Ok(updated) = checkout.update(earlier).await {
            return Ok(updated);
        }
    }
    checkout.start_over().await
}

/// Takes the clone as it is now for the start, after handing it to `owner` if there is one.
pub async fn restamp(layout: &Layout, owner: Option<(u32, u32)>) -> io::Result<()> {
    let layout = layout.clone();
    blocking(move || {
        if let Some((uid, gid)) = owner {
            tree::chown(&layout.repo(), uid, gid)?;
        }
        Stamps::take(&layout.repo(), &layout.stamps_file())?;
        Ok(())
    })
    .await
}

struct Checkout<'a> {
    layout: &'a Layout,
    mirror: &'a Mirror,
    origin: &'a Origin,
}

impl Checkout<'_> {
    async fn start_over(&self) -> Result<Description> {
        self.empty().await?;
        self.write_repositories().await?;

        let tree = match &self.origin.target.commit {
            Some(commit) => commit.clone(),
            None => self.layout.git().args(["mktree"]).text().await?,
        };
        self.write_files(None, &tree).await?;

        let layout = self.layout.clone();
        let attributes = blocking(move || -> io::Result<_> {
            let stamps = Stamps::take(&layout.repo(), &layout.stamps_file())?;
            Ok(read_attributes(&layout.repo(), &stamps))
        });
        self.finish(attributes.await?)
    }

    /// Looks only at the files that differ between the two commits.
    async fn update(&self, earlier: Description) -> Result<Description> {
        let (Some(from), Some(to)) = (&earlier.origin.target.commit, &self.origin.target.commit)
        else {
            bail!("the repository was empty, or is now");
        };
        self.trust_index()?;
        self.write_repositories().await?;

        let diff =
            self.layout.git().args(["diff-tree", "-r", "-z", "--name-status", from, to, "--"]);
        let ((), diff) = tokio::try_join!(self.write_files(Some(from), to), diff.output())?;
        let Difference { mut written, removed } = Difference::parse(&diff)?;
        written.push(".git".into());

        let layout = self.layout.clone();
        blocking(move || Stamps::renew(&layout.repo(), &layout.stamps_file(), &written, &removed))
            .await?;
        self.finish(earlier.attributes)
    }

    /// git reads every file again that was written in the same second as its index. Nothing has
    /// touched a spare's, and the checkout that follows gives the index its true time back.
    fn trust_index(&self) -> io::Result<()> {
        let later = SystemTime::now() + Duration::from_secs(1);
        fs::File::open(self.layout.repo().join(".git/index"))?.set_modified(later)
    }

    /// The clone's folder stays, because a container may have it mounted.
    async fn empty(&self) -> io::Result<()> {
        let layout = self.layout.clone();
        blocking(move || {
            tree::remove(&layout.base())?;
            for entry in fs::read_dir(layout.repo())? {
                tree::remove(&entry?.path())?;
            }
            Ok(())
        })
        .await
    }

    async fn write_repositories(&self) -> Result<()> {
        let layout = self.layout.clone();
        let mirror = self.mirror.folder().to_owned();
        let origin = self.origin.clone();
        let written = blocking(move || repositories::write(&layout, &mirror, &origin)).await;
        written.context("cannot write the clone")
    }

    /// `from` is the commit that is checked out, if one is.
    async fn write_files(&self, from: Option<&str>, to: &str) -> Result<()> {
        let git = self.layout.git().setting("checkout.workers", "0");
        let files = git.args(["read-tree", "--reset", "-u"]).args(from).args([to]);
        // The index in `base` has no file times, so git trusts none of them later.
        let index = Git::isolated(&self.layout.base()).args(["read-tree", to]);
        tokio::try_join!(files.run(), index.run())?;

        match symlink(container::runa(&self.origin.profile), self.layout.repo().join(RUNA_LINK)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(
                "the repository has its own {RUNA_LINK}, where agentd puts the link to the \
                 record; remove it from the repository"
            ),
            linked => Ok(linked?),
        }
    }

    /// The last step, which marks the checkout as finished.
    fn finish(&self, attributes: BTreeMap<String, String>) -> Result<Description> {
        let description = Description { origin: self.origin.clone(), attributes };
        file::replace(&self.layout.description_file(), &serde_json::to_vec(&description)?)?;
        Ok(description)
    }
}

/// The files that differ between two commits.
#[derive(Default)]
struct Difference {
    written: Vec<PathBuf>,
    removed: Vec<PathBuf>,
}

impl Difference {
    /// Reads the output of `diff-tree -z --name-status`.
    fn parse(listing: &[u8]) -> Result<Self> {
        let mut difference = Self::default();
        let mut fields = listing.split(|byte| *byte == 0);
        while let (Some(status), Some(path)) = (fields.next(), fields.next()) {
            let path = PathBuf::from(OsStr::from_bytes(path));
            ensure!(!path.ends_with(ATTRIBUTES), "new attributes can change any file");

            match status {
                b"D" => difference.removed.push(path),
                _ => difference.written.push(path),
            }
        }
        Ok(difference)
    }
}

fn read_attributes(repo: &Path, stamps: &Stamps) -> BTreeMap<String, String> {
    let read = |path: &Path| {
        let file = file::open_regular(&repo.join(path)).ok()?;
        let text = file::read_at_most(file, MAX_ATTRIBUTES_BYTES).ok()?;
        Some((path.display().to_string(), String::from_utf8_lossy(&text).into_owned()))
    };
    stamps.paths().filter(|path| path.ends_with(ATTRIBUTES)).filter_map(read).collect()
}
