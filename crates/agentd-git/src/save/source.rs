//! How a save reaches the clone's files. Paths are from the clone's top.
//!
//! git opens files by their paths, which is safe only while nothing can put a link in the way. So
//! for a session that still runs, git works in a private folder, with copies of just the files that
//! it needs.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use agentd_host::confined::Confined;
use agentd_host::file::{self, optional};
use agentd_host::tree::{self, Entry};

use crate::layout::{Layout, create_parent};

#[derive(Clone)]
pub enum Access {
    /// Every process of the session is gone.
    AtRest,
    /// They may be changing the clone, and the save must not. It works in this folder.
    Live(PathBuf),
}

impl Access {
    pub fn scratch(&self, layout: &Layout) -> PathBuf {
        match self {
            Self::AtRest => layout.scratch(),
            Self::Live(folder) => folder.clone(),
        }
    }
}

pub struct Source {
    root: PathBuf,
    clone: Confined,
    copies: Option<Copies>,
}

struct Copies {
    folder: PathBuf,
    /// How many more bytes may be copied.
    room: AtomicU64,
}

impl Source {
    pub fn at_rest(root: PathBuf) -> io::Result<Self> {
        tree::make_accessible(&root, &root.metadata()?)?;
        Ok(Self { clone: Confined::open(&root)?, root, copies: None })
    }

    /// Up to `room` bytes of copies go into the new `folder`.
    pub fn live(root: PathBuf, folder: PathBuf, room: u64) -> io::Result<Self> {
        fs::create_dir(&folder)?;
        let copies = Some(Copies { folder, room: room.into() });
        Ok(Self { clone: Confined::open(&root)?, root, copies })
    }

    pub fn is_live(&self) -> bool {
        self.copies.is_some()
    }

    /// Where git finds what [`Self::show_git`] has been given.
    pub fn top_for_git(&self) -> &Path {
        self.copies.as_ref().map_or(&self.root, |copies| &copies.folder)
    }

    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.clone.metadata(path)
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.clone.open_regular(path)
    }

    pub fn read(&self, path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
        file::read_at_most(self.open(path)?, max_bytes)
    }

    pub fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.clone.read_link(path)
    }

    /// No part of `folder` was a link when it was looked at.
    pub fn walk(
        &self,
        folder: &Path,
        visit: impl FnMut(Entry) -> io::Result<bool>,
    ) -> io::Result<()> {
        if self.is_live() {
            self.clone.walk(folder, visit)
        } else {
            tree::walk_on_all_cores(&self.root.join(folder), visit)
        }
    }

    pub fn make_accessible(&self, path: &Path, metadata: &Metadata) -> io::Result<()> {
        if self.is_live() { Ok(()) } else { tree::make_accessible(&self.root.join(path), metadata) }
    }

    /// Gives a regular file's content the name `target`, outside the clone.
    pub fn fetch(&self, path: &Path, target: &Path) -> io::Result<()> {
        create_parent(target)?;
        match &self.copies {
            Some(copies) => copies.write(self.open(path)?, target),
            None => fs::hard_link(self.root.join(path), target),
        }
    }

    /// For what is neither a file, a link nor a folder.
    pub fn hide_from_git(&self, path: &Path) -> io::Result<()> {
        if self.is_live() { Ok(()) } else { fs::remove_file(self.root.join(path)) }
    }

    /// Lets git see a file or a link. Says whether it is still there.
    pub fn show_git(&self, path: &Path) -> io::Result<bool> {
        let Some(copies) = &self.copies else { return Ok(true) };
        if !self.show_git_folder(path.parent().ok_or(ErrorKind::InvalidInput)?)? {
            return Ok(false);
        }

        let copy = copies.folder.join(path);
        if let Some(earlier) = optional(copy.symlink_metadata())? {
            return Ok(!earlier.is_dir());
        }
        let copied = match optional(self.metadata(path))? {
            Some(found) if found.is_file() => {
                self.open(path).and_then(|it| copies.write(it, &copy))
            }
            Some(found) if found.is_symlink() => {
                self.read_link(path).and_then(|target| symlink(target, &copy))
            }
            _ => return Ok(false),
        };
        Ok(optional(copied)?.is_some())
    }

    /// Lets git see that `path` is a folder, unless it has been shown a file or a link on the way.
    pub fn show_git_folder(&self, path: &Path) -> io::Result<bool> {
        let Some(copies) = &self.copies else { return Ok(true) };

        let mut folder = copies.folder.clone();
        for name in path {
            folder.push(name);
            match optional(folder.symlink_metadata())? {
                Some(earlier) if !earlier.is_dir() => return Ok(false),
                Some(_) => {}
                None => fs::create_dir(&folder)?,
            }
        }
        Ok(true)
    }
}

impl Copies {
    fn write(&self, original: File, target: &Path) -> io::Result<()> {
        let metadata = original.metadata()?;
        let room = self.room.load(Ordering::Relaxed).checked_sub(metadata.len());
        let room =
            room.ok_or_else(|| io::Error::other("more has changed than limits.record allows"));
        self.room.store(room?, Ordering::Relaxed);

        io::copy(&mut original.take(metadata.len()), &mut File::create_new(target)?)?;
        file::set_mode(target, metadata.mode() & 0o100 | 0o600)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copied_link_is_never_written_through() {
        let scratch = tempfile::tempdir().unwrap();
        let [root, copies, outside] =
            ["root", "copies", "outside"].map(|name| scratch.path().join(name));
        for folder in [&root, &outside] {
            fs::create_dir(folder).unwrap();
        }
        symlink(&outside, root.join("swapped")).unwrap();
        let source = Source::live(root.clone(), copies, 100).unwrap();
        assert!(source.show_git("swapped".as_ref()).unwrap());

        fs::remove_file(root.join("swapped")).unwrap();
        fs::create_dir(root.join("swapped")).unwrap();
        fs::write(root.join("swapped/file"), "").unwrap();

        assert!(!source.show_git("swapped/file".as_ref()).unwrap());
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    }
}
