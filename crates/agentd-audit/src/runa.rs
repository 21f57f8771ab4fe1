//! Makes what a session left in `runa/` fit to seal: bounded, readable and free of credentials.

use std::ffi::OsStr;
use std::fs::{self, File, FileType};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use agentd_core::mask::{MaskedStream, Masker};
use agentd_core::summary::LeftOut;
use agentd_host::file;
use agentd_host::tree::{self, Entry};
use rayon::prelude::*;

const MAX_ENTRIES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;
const MAX_PATH_BYTES: usize = 2000;
/// Masking can make a name or a target longer than Linux allows.
const MAX_NAME_BYTES: usize = 200;
const MAX_TARGET_BYTES: usize = 4000;

#[derive(Default)]
pub struct Scrubbed {
    pub bytes: u64,
    pub left_out: LeftOut,
}

/// An entry of `runa/` that the record can hold, if there is room.
struct Found {
    /// From `runa/`.
    path: PathBuf,
    kind: FileType,
    bytes: u64,
}

/// What is to be deleted, and why.
struct Omissions<'a> {
    masker: &'a Masker,
    left_out: LeftOut,
    to_delete: Vec<PathBuf>,
}

impl Omissions<'_> {
    fn note(&mut self, path: &Path, reason: &str) {
        let shown = self.masker.text(&format!("runa/{}", path.display()));
        self.left_out.add(&shown, reason);
    }
}

/// `drafts` is a folder on the same file system that the session could not write to.
pub fn scrub(
    root: &Path,
    drafts: &Path,
    masker: &Masker,
    limit: u64,
    mut note_left_out: impl FnMut(&LeftOut) -> io::Result<()>,
) -> io::Result<Scrubbed> {
    let mut omissions = Omissions { masker, left_out: LeftOut::default(), to_delete: Vec::new() };
    let found = find_entries(root, &mut omissions)?;
    let files = files_within(limit, &found, &mut omissions);

    if !omissions.to_delete.is_empty() {
        // On a full disk the note fails, and the deletion makes room for the next try.
        let noted = note_left_out(&omissions.left_out);
        for path in &omissions.to_delete {
            tree::remove(&root.join(path))?;
        }
        noted?;
    }

    if !masker.is_empty() {
        files
            .par_iter()
            .try_for_each(|file| mask_content(&root.join(&file.path), drafts, masker))?;

        // Children first, while their parents' names still hold.
        for entry in found.iter().rev() {
            let path = root.join(&entry.path);
            if entry.kind.is_symlink() {
                mask_target(&path, masker)?;
            }
            mask_name(&path, masker)?;
        }
    }

    let bytes = files.iter().map(|file| file.bytes).sum();
    Ok(Scrubbed { bytes, left_out: omissions.left_out })
}

/// Parents come before their children. Each entry is made readable on the way.
fn find_entries(root: &Path, omissions: &mut Omissions) -> io::Result<Vec<Found>> {
    tree::make_accessible(root, &root.metadata()?)?;

    let mut found = Vec::new();
    tree::walk_on_all_cores(root, |entry| {
        if let Some(reason) = reason_to_omit(&entry, found.len(), omissions.masker) {
            omissions.note(&entry.path, reason);
            if omissions.to_delete.len() < MAX_ENTRIES {
                omissions.to_delete.push(entry.path);
            } else {
                tree::remove(&root.join(entry.path))?;
            }
            return Ok(false);
        }

        let Entry { path, metadata } = entry;
        tree::make_accessible(&root.join(&path), &metadata)?;
        found.push(Found { path, kind: metadata.file_type(), bytes: metadata.len() });
        Ok(true)
    })?;
    Ok(found)
}

/// Smallest first, so that one huge file does not crowd out the rest.
fn files_within<'a>(limit: u64, found: &'a [Found], omissions: &mut Omissions) -> Vec<&'a Found> {
    let mut files: Vec<&Found> = found.iter().filter(|entry| entry.kind.is_file()).collect();
    files.sort_unstable_by_key(|file| (file.bytes, &file.path));

    let mut room = limit;
    let mut fitting = Vec::new();
    for file in files {
        if file.bytes <= room {
            room -= file.bytes;
            fitting.push(file);
        } else {
            omissions.note(&file.path, "larger than limits.record allows");
            omissions.to_delete.push(file.path.clone());
        }
    }
    fitting
}

fn reason_to_omit(
    Entry { path, metadata }: &Entry,
    entries: usize,
    masker: &Masker,
) -> Option<&'static str> {
    // A mask can be longer than the value that it hides.
    let masked_length = || {
        path.iter()
            .map(|name| masker.bytes(name.as_bytes()).len().max(name.len()) + 1)
            .sum::<usize>()
    };
    if !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink()) {
        Some("not a file, a link or a folder")
    } else if path.iter().count() > MAX_DEPTH || masked_length() > MAX_PATH_BYTES {
        Some("too deep, or too long a path")
    } else if entries >= MAX_ENTRIES {
        Some("too many files")
    } else {
        None
    }
}

fn copy_masked(
    path: &Path,
    mut stream: MaskedStream,
    mut target: impl Write,
) -> io::Result<MaskedStream> {
    let mut source = BufReader::with_capacity(64 << 10, file::open_regular(path)?);
    while let bytes @ [_, ..] = source.fill_buf()? {
        let length = bytes.len();
        target.write_all(&stream.push(bytes))?;
        source.consume(length);
    }
    target.write_all(&stream.finish())?;
    Ok(stream)
}

fn mask_content(path: &Path, drafts: &Path, masker: &Masker) -> io::Result<()> {
    let searched = copy_masked(path, masker.stream(), io::sink())?;
    if searched.seen().next().is_none() {
        return Ok(());
    }

    // A new file, because the old one may have other names that are being read.
    let thread = rayon::current_thread_index().unwrap_or(usize::MAX);
    let draft = drafts.join(format!("masked-{thread}.draft"));
    copy_masked(path, masker.stream(), File::create(&draft)?)?;
    file::set_mode(&draft, path.metadata()?.mode() & 0o755 | 0o600)?;
    fs::rename(draft, path)
}

/// `None` if there is nothing to mask.
fn masked(text: &OsStr, masker: &Masker) -> Option<Vec<u8>> {
    let masked = masker.bytes(text.as_bytes());
    (masked != text.as_bytes()).then_some(masked)
}

fn mask_target(link: &Path, masker: &Masker) -> io::Result<()> {
    let Some(mut target) = masked(fs::read_link(link)?.as_os_str(), masker) else {
        return Ok(());
    };
    target.truncate(MAX_TARGET_BYTES);
    fs::remove_file(link)?;
    symlink(OsStr::from_bytes(&target), link)
}

fn mask_name(path: &Path, masker: &Masker) -> io::Result<()> {
    let exists = |path: &Path| path.symlink_metadata().is_ok();
    let Some(mut name) = masked(path.file_name().unwrap_or_default(), masker) else {
        return Ok(());
    };
    // It was too large, and has been deleted.
    if !exists(path) {
        return Ok(());
    }

    name.truncate(MAX_NAME_BYTES);
    let mut new_path = path.with_file_name(OsStr::from_bytes(&name));
    let mut number = 0;
    while exists(&new_path) {
        number += 1;
        let numbered = [&name, format!("-{number}").as_bytes()].concat();
        new_path.set_file_name(OsStr::from_bytes(&numbered));
    }
    fs::rename(path, new_path)
}
