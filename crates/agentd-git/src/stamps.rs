//! What every file of a checkout looked like before the session, to find changes without git.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use agentd_host::tree;

/// The inode and the time of its last change. A process can set neither.
type Stamp = [u8; 16];

pub struct Stamps(HashMap<OsString, Stamp>);

fn changed_at(metadata: &Metadata) -> i64 {
    metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec())
}

fn stamp(metadata: &Metadata) -> Stamp {
    (u128::from(metadata.ino()) << 64 | u128::from(changed_at(metadata) as u64)).to_le_bytes()
}

impl Stamps {
    /// Stamps every file and link under `root`, and stores the result at `store`.
    pub fn take(root: &Path, store: &Path) -> io::Result<Self> {
        let (mut stamps, mut stored, mut newest) = (HashMap::new(), Vec::new(), 0);
        tree::walk_on_all_cores(root, |tree::Entry { path, metadata }| {
            if !metadata.is_dir() {
                stored.extend(stamp(&metadata));
                stored.extend(path.as_os_str().as_bytes());
                stored.push(0);
                newest = newest.max(changed_at(&metadata));
                stamps.insert(path.into_os_string(), stamp(&metadata));
            }
            Ok(true)
        })?;
        fs::write(store, stored)?;
        // The file system's clock ticks coarsely. An edit within the newest file's tick would not
        // show.
        for _ in 0..2000 {
            agentd_host::file::set_mode(store, 0o600)?;
            if changed_at(&fs::metadata(store)?) > newest {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Self(stamps))
    }

    /// A store that a power cut has shortened only makes more files look changed.
    pub fn load(store: &Path) -> io::Result<Self> {
        let stored = fs::read(store)?;
        let (mut stamps, mut rest) = (HashMap::with_capacity(stored.len() / 40), &stored[..]);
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

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(Path::new)
    }
}
