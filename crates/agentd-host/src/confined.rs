//! Reads a tree that someone else may be changing, and never anything outside it.
//!
//! Each folder of a path is opened from the one above, without following a link. What is then done
//! by name is done in that open folder, through `/proc`. `openat2` would save some calls, but
//! RHEL 8 lacks it, and systemd's `RestrictSUIDSGID` forbids it.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;

use crate::file::{self, optional};
use crate::tree::{self, Entry};

const FOLDER: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

/// A path that leads through a link or a file is "not found".
pub struct Confined(OwnedFd);

impl Confined {
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self(open(root, FOLDER, Mode::empty())?))
    }

    /// Of a link itself.
    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.at(path, |path| fs::symlink_metadata(path))
    }

    pub fn open_regular(&self, path: &Path) -> io::Result<File> {
        self.at(path, file::open_regular)
    }

    pub fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.at(path, |path| fs::read_link(path))
    }

    /// Like [`tree::walk_on_all_cores`] for `top`. A folder that goes away meanwhile is empty.
    pub fn walk(&self, top: &Path, visit: impl FnMut(Entry) -> io::Result<bool>) -> io::Result<()> {
        let list = |path: &Path| fs::read_dir(self.folder(&top.join(path))?.path());
        tree::walk_listings(|path| optional(list(path)), visit)
    }

    /// `work` must not follow a link at the end of its path.
    fn at<T>(&self, path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let folder = self.folder(parent)?;
        work(&folder.path().join(name))
    }

    fn folder(&self, path: &Path) -> io::Result<Self> {
        let mut folder = self.0.try_clone()?;
        for component in path.components() {
            let Component::Normal(name) = component else {
                return Err(ErrorKind::InvalidInput.into());
            };
            folder = match openat(&folder, name, FOLDER | OFlag::O_NOFOLLOW, Mode::empty()) {
                Err(Errno::ENOTDIR | Errno::ELOOP) => return Err(ErrorKind::NotFound.into()),
                opened => opened?,
            };
        }
        Ok(Self(folder))
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_folder_that_becomes_a_link_during_a_walk_is_not_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let [root, outside] = ["root", "outside"].map(|name| scratch.path().join(name));
        fs::create_dir_all(root.join("folder")).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("private"), "").unwrap();
        let tree = Confined::open(&root).unwrap();

        let mut seen = Vec::new();
        let swap = |entry: Entry| {
            fs::remove_dir(root.join("folder"))?;
            symlink(&outside, root.join("folder"))?;
            seen.push(entry.path);
            Ok(true)
        };
        tree.walk("".as_ref(), swap).unwrap();

        assert_eq!(seen, [Path::new("folder")]);
        let refusal = |path: &str| tree.open_regular(path.as_ref()).unwrap_err().kind();
        assert_eq!(refusal("folder/private"), ErrorKind::NotFound);
        assert_eq!(refusal("../outside/private"), ErrorKind::InvalidInput);
        assert_eq!(tree.read_link("folder".as_ref()).unwrap(), outside);
    }
}
