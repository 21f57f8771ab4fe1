//! Compares a record's files with its listings.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentd_host::file;
use agentd_host::tree::{self, Entry};
use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::part::Part;
use crate::record::{LINKS, Record, SIGNATURE, SUMMARY, SUMS};
use crate::{digests, sums};

const MAX_LISTING_BYTES: u64 = 4 << 30;

/// Which files are checked, and how their digests are got.
#[derive(Clone, Copy)]
pub struct FileCheck {
    part: Part,
    file_digest: fn(&Path) -> io::Result<String>,
}

/// A file or a link that is in the record now.
struct Present<'a> {
    path: PathBuf,
    is_link: bool,
    listed_digest: Option<&'a [u8]>,
}

impl FileCheck {
    pub const THOROUGH: Self = Self { part: Part::Whole, file_digest: sums::file_digest };

    /// It does not read a large file again while that stays untouched.
    pub fn quick(part: Part) -> Self {
        Self { part, file_digest: digests::remembered }
    }

    /// `listing` is the content of `SHA256SUMS`.
    pub fn problems(self, record: &Record, listing: &[u8]) -> Result<Vec<String>> {
        let mut files = sums::parse(listing);
        let mut link_listing = Vec::new();
        if files.contains_key(LINKS.as_bytes()) {
            link_listing = read_listing(record, LINKS).unwrap_or_default();
        }
        let mut links = sums::parse(&link_listing);
        for listed in [&mut files, &mut links] {
            listed.retain(|path, _| self.part.includes(Path::new(OsStr::from_bytes(path))));
        }

        // What is found is taken off the lists, which leaves what was removed.
        let mut present = Vec::new();
        let walked = tree::walk(record.path(), |Entry { path, metadata }| {
            if !self.part.includes(&path) {
                return Ok(false);
            }
            let is_the_seal = [SUMMARY, SIGNATURE, SUMS].iter().any(|name| path == Path::new(name));
            if !metadata.is_dir() && !is_the_seal {
                let is_link = metadata.is_symlink();
                let listed = if is_link { &mut links } else { &mut files };
                let listed_digest = listed.remove(&sums::escaped(&path)[..]);
                present.push(Present { path, is_link, listed_digest });
            }
            Ok(true)
        });
        walked.context("the record cannot be read")?;

        let mut problems: Vec<String> =
            present.par_iter().filter_map(|file| self.problem_of(record, file)).collect();
        for path in files.keys().chain(links.keys()) {
            problems.push(format!("{} was removed", String::from_utf8_lossy(path)));
        }
        Ok(problems)
    }

    fn problem_of(self, record: &Record, file: &Present) -> Option<String> {
        let name = file.path.display();
        let Some(listed_digest) = file.listed_digest else {
            return Some(format!("{name} was added"));
        };

        let path = record.path().join(&file.path);
        let digest =
            if file.is_link { sums::link_digest(&path) } else { (self.file_digest)(&path) };
        match digest {
            Ok(digest) if digest.as_bytes() == listed_digest => None,
            Ok(_) => Some(format!("{name} was edited")),
            Err(error) => Some(format!("{name} cannot be read: {error}")),
        }
    }
}

pub fn read_listing(record: &Record, name: &str) -> io::Result<Vec<u8>> {
    file::read_at_most(file::open_regular(&record.path().join(name))?, MAX_LISTING_BYTES)
}
