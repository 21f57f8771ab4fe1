//! What a seal does to a record's files: it sums them, syncs them and makes them read-only.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use agentd_host::file;
use agentd_host::tree::{self, Entry};
use rayon::prelude::*;

use crate::output::OVERFLOW;
use crate::record::{LINKS, Record, SIGNATURE, SUMMARY, SUMS};
use crate::sums;

/// With more files than this, flushing the whole file system is quicker than flushing each.
const MOST_SINGLE_SYNCS: usize = 200;

/// Returns the digest of `SHA256SUMS`, once that and all that it lists is on disk.
pub fn write_sums(record: &Record) -> io::Result<String> {
    remove_leftovers(record)?;

    let root = record.path();
    let mut entries = tree::list(root)?;
    entries.retain(|entry| entry.path != Path::new(SUMMARY));

    let links = link_listing(root, &entries)?;
    if !links.is_empty() {
        fs::write(root.join(LINKS), links)?;
        entries.push(Entry { path: LINKS.into(), metadata: root.join(LINKS).metadata()? });
    }

    let listing = file_listing(root, &entries)?;
    fs::write(root.join(SUMS), &listing)?;

    sync(root, &entries)?;
    Ok(sums::digest(&listing))
}

/// Removes the output's overflow, drafts, and what a failed seal wrote.
fn remove_leftovers(record: &Record) -> io::Result<()> {
    tree::remove(&record.own(OVERFLOW))?;

    for entry in fs::read_dir(record.own(""))? {
        let path = entry?.path();
        let is_from_a_seal = [SUMS, LINKS, SIGNATURE].iter().any(|name| path.ends_with(name));
        let is_draft = path.extension().is_some_and(|kind| kind == "draft");
        if is_from_a_seal || is_draft {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn link_listing(root: &Path, entries: &[Entry]) -> io::Result<Vec<u8>> {
    let mut listing = Vec::new();
    for link in entries.iter().filter(|entry| entry.metadata.is_symlink()) {
        listing.extend(sums::link_line(root, &link.path)?);
    }
    Ok(listing)
}

fn file_listing(root: &Path, entries: &[Entry]) -> io::Result<Vec<u8>> {
    let lines: Vec<Vec<u8>> = entries
        .par_iter()
        .filter(|entry| entry.metadata.is_file())
        .map(|file| sums::file_line(root, &file.path))
        .collect::<io::Result<_>>()?;
    Ok(lines.concat())
}

fn sync(root: &Path, entries: &[Entry]) -> io::Result<()> {
    if entries.len() > MOST_SINGLE_SYNCS {
        return Ok(nix::unistd::syncfs(File::open(root)?)?);
    }

    for entry in entries.iter().filter(|entry| !entry.metadata.is_symlink()) {
        file::sync(&root.join(&entry.path))?;
    }
    file::sync(&root.join(SUMS))?;

    // The record's folder, its profile's, and the audit root.
    for folder in root.ancestors().take(3) {
        file::sync(folder)?;
    }
    Ok(())
}

/// Takes away every right to write, and takes back what a root daemon gave the session.
pub fn make_read_only(record: &Record) -> io::Result<()> {
    let root = record.path();
    let ours = root.metadata()?;

    tree::walk(root, |Entry { path, metadata }| {
        let path = root.join(path);
        if metadata.uid() != ours.uid() {
            lchown(&path, Some(ours.uid()), Some(ours.gid()))?;
        }
        if !metadata.is_symlink() {
            let is_executable = metadata.mode() & 0o100 != 0;
            file::set_mode(&path, if is_executable { 0o555 } else { 0o444 })?;
        }
        Ok(true)
    })?;
    file::set_mode(root, 0o555)
}
