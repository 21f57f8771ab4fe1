//! What is at a path, in few bytes, to tell later whether it has been changed.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentd_core::repo::lfs::Pointer;
use agentd_host::file;
use serde::{Deserialize, Serialize};

use super::source::Source;
use crate::stamps::{Stamp, stamp};

/// Of all files together. Hashing cannot be stopped, and a file with holes can be of any size.
const MAX_HASHED_BYTES: u64 = 1 << 30;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fingerprint {
    /// Nothing that git would store.
    Absent,
    Link(OsString),
    File {
        digest: String,
        is_executable: bool,
    },
    /// A nested `.git`, or a file that is not read. Even a touch changes this.
    Stamp(Stamp),
}

/// Takes fingerprints, within the limit.
pub struct Fingerprinter<'a> {
    source: &'a Source,
    hashed_bytes: u64,
}

impl<'a> Fingerprinter<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, hashed_bytes: 0 }
    }

    pub fn take(&mut self, path: &Path) -> io::Result<Fingerprint> {
        let taken = self.source.metadata(path).and_then(|found| self.of_entry(path, &found));
        Ok(file::optional(taken)?.unwrap_or(Fingerprint::Absent))
    }

    pub fn is_unchanged(&mut self, path: &Path, earlier: &Fingerprint) -> bool {
        match earlier {
            Fingerprint::Stamp(then) => {
                self.source.metadata(path).is_ok_and(|it| stamp(&it) == *then)
            }
            _ => self.take(path).is_ok_and(|now| now == *earlier),
        }
    }

    fn of_entry(&mut self, path: &Path, metadata: &Metadata) -> io::Result<Fingerprint> {
        if metadata.is_symlink() {
            return Ok(Fingerprint::Link(self.source.read_link(path)?.into()));
        }
        if !metadata.is_file() && !path.ends_with(".git") {
            return Ok(Fingerprint::Absent);
        }

        let is_readable = metadata.is_file() && metadata.mode() & 0o400 != 0;
        if !is_readable || metadata.len() > MAX_HASHED_BYTES - self.hashed_bytes {
            return Ok(Fingerprint::Stamp(stamp(metadata)));
        }

        self.hashed_bytes += metadata.len();
        let mut pointer = Pointer::default();
        io::copy(&mut self.source.open(path)?.take(metadata.len()), &mut pointer)?;
        Ok(Fingerprint::File {
            digest: pointer.text(),
            is_executable: metadata.mode() & 0o100 != 0,
        })
    }
}
