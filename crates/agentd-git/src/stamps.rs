//! What every file of a checkout looked like before the session, to find changes without git.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_host::tree;

/// The inode and the time of its last change. A process can set neither.
pub type Stamp = [u8; 16];

pub struct Stamps(HashMap<OsString, Stamp>);

fn changed_at(metadata: &Metadata) -> i64 {
    metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec())
}

pub fn stamp(metadata: &Metadata) -> Stamp {
    let inode = u128::from(metadata.ino());
    let time = u128::from(changed_at(metadata) as u64);
    (inode << 64 | time).to_le_bytes()
}

impl Stamps {
    /// Stamps every file and link under `root`, and stores the result at `store`.
    pub fn take(root: &Path, store: &Path) -> io::Result<Self> {
        let mut stamps = Self(HashMap::new());
        let newest = stamps.add(root, Path::new(""))?;
        stamps.store(store, newest)?;
        Ok(stamps)
    }

    /// Like [`Self::take`], if nothing else under `root` has changed since that.
    pub fn renew(
        root: &Path,
        store: &Path,
        written: &[PathBuf],
        removed: &[PathBuf],
    ) -> io::Result<()> {
        let mut stamps = Self::load(store)?;
        for path in removed {
            stamps.0.remove(path.as_os_str());
        }

        let mut newest = 0;
        for path in written {
            stamps.0.remove(path.as_os_str());
            newest = newest.max(stamps.add(root, path)?);
        }
        stamps.store(store, newest)
    }

    /// Stamps a file, or all that is in a folder. Returns the time of the last change.
    fn add(&mut self, root: &Path, part: &Path) -> io::Result<i64> {
        let mut newest = 0;
        let mut add = |path: PathBuf, metadata: Metadata| {
            if !metadata.is_dir() {
                newest = newest.max(changed_at(&metadata));
                self.0.insert(path.into_os_string(), stamp(&metadata));
            }
        };

        let full = root.join(part);
        let metadata = full.symlink_metadata()?;
        if metadata.is_dir() {
            tree::walk_on_all_cores(&full, |tree::Entry { path, metadata }| {
                add(part.join(path), metadata);
                Ok(true)
            })?;
        } else {
            add(part.to_owned(), metadata);
        }
        Ok(newest)
    }

    fn store(&self, store: &Path, newest: i64) -> io::Result<()> {
        let parts = self.0.iter().flat_map(|(path, stamp)| [stamp, path.as_bytes(), &[0]]);
        fs::write(store, parts.collect::<Vec<_>>().concat())?;

        // The file system's clock ticks coarsely. An edit within the newest file's tick would not
        // show.
        for _ in 0..2000 {
            agentd_host::file::set_mode(store, 0o600)?;
            if changed_at(&fs::metadata(store)?) > newest {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// A store that a power cut has shortened only makes more files look changed.
    pub fn load(store: &Path) -> io::Result<Self> {
        let stored = fs::read(store)?;
        let mut stamps = HashMap::with_capacity(stored.len() / 40);
        let mut rest = &stored[..];
        while let Some((stamp, after)) = rest.split_first_chunk()
            && let Some(length) = after.iter().position(|byte| *byte == 0)
        {
            stamps.insert(OsString::from_vec(after[..length].to_vec()), *stamp);
            rest = &after[length + 1..];
        }
        Ok(Self(stamps))
    }

    pub fn is_unchanged(&self, path: &Path, metadata: &Metadata) -> bool {
        self.0.get(path.as_os_str()) == Some(&stamp(metadata))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path.as_os_str())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(Path::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renewing_gives_what_taking_anew_gives() {
        let scratch = tempfile::tempdir().unwrap();
        let [root, store] = ["root", "store"].map(|name| scratch.path().join(name));
        let sh = |script: &str| {
            let mut sh = std::process::Command::new("sh");
            assert!(
                sh.current_dir(scratch.path()).args(["-ec", script]).status().unwrap().success()
            );
        };
        sh(
            "mkdir -p root/was-folder root/.git; cd root; touch same edited gone was-file was-folder/a",
        );
        Stamps::take(&root, &store).unwrap();
        sh(
            "cd root; echo > edited; rm -r gone was-*; mkdir was-file; ln -s / was-folder; touch .git/new",
        );
        let written = [".git", "edited", "was-file", "was-folder"].map(PathBuf::from);
        Stamps::renew(&root, &store, &written, &["gone", "was-folder/a"].map(PathBuf::from))
            .unwrap();
        let renewed = Stamps::load(&store).unwrap().0;
        assert_eq!(renewed.len(), 4);
        assert_eq!(renewed, Stamps::take(&root, &store).unwrap().0);
    }
}
