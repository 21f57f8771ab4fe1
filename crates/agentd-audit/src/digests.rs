//! Remembers the digests of large files. The kernel sets a file's change time on every write, and
//! its owner cannot set that back.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use crate::sums;

/// A smaller file is read in a millisecond.
const LEAST_BYTES: u64 = 256 << 10;
const MOST_FILES: usize = 4096;
/// Two writes within one tick of the file system's clock leave the same change time.
const COARSEST_TICK: Duration = Duration::from_secs(2);

static KNOWN: Mutex<BTreeMap<Stamp, String>> = Mutex::new(BTreeMap::new());

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stamp {
    device: u64,
    inode: u64,
    bytes: u64,
    changed: SystemTime,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let age = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            bytes: metadata.len(),
            changed: SystemTime::UNIX_EPOCH + age,
        }
    }
}

pub fn remembered(path: &Path) -> io::Result<String> {
    remembered_at(path, SystemTime::now())
}

fn remembered_at(path: &Path, now: SystemTime) -> io::Result<String> {
    let stamp = Stamp::of(&path.symlink_metadata()?);
    if stamp.bytes < LEAST_BYTES || now < stamp.changed + COARSEST_TICK {
        return sums::file_digest(path);
    }
    if let Some(digest) = KNOWN.lock().unwrap().get(&stamp) {
        return Ok(digest.clone());
    }

    let digest = sums::file_digest(path)?;
    let mut known = KNOWN.lock().unwrap();
    if known.len() >= MOST_FILES {
        known.clear();
    }
    known.insert(stamp, digest.clone());
    Ok(digest)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn a_large_file_is_remembered_until_it_is_written_even_if_its_date_is_put_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("large");
        fs::write(&path, vec![b'a'; LEAST_BYTES as usize]).unwrap();
        let before = path.metadata().unwrap();
        let is_known = || KNOWN.lock().unwrap().contains_key(&Stamp::of(&before));

        let just_written = Stamp::of(&before).changed;
        remembered_at(&path, just_written).unwrap();
        assert!(!is_known());

        let later = just_written + COARSEST_TICK * 100;
        let sealed = remembered_at(&path, later).unwrap();
        assert!(is_known());

        let file = File::options().write(true).open(&path).unwrap();
        while Stamp::of(&file.metadata().unwrap()) == Stamp::of(&before) {
            file.write_all_at(b"b", 0).unwrap();
            file.set_modified(before.modified().unwrap()).unwrap();
        }
        assert_ne!(remembered_at(&path, later).unwrap(), sealed);
    }
}
