//! Makes what a session left in `runa/` fit to seal: bounded, readable and free of credentials.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use agentd_core::mask::{MaskedStream, Masker};
use agentd_core::summary::LeftOut;
use agentd_host::file;
use agentd_host::tree::{self, Entry};
use rayon::prelude::*;

use crate::record::Record;

const MAX_ENTRIES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;
const MAX_PATH_BYTES: usize = 2000;

#[derive(Default)]
pub struct Scrubbed {
    pub bytes: u64,
    pub left_out: LeftOut,
}

impl Record {
    /// Call this only once every process of the session is gone. It can be repeated; `left_out`
    /// hears of each omission before it is deleted, so that a repeat does not forget any.
    pub fn scrub_runa(
        &self,
        masker: &Masker,
        limit: u64,
        mut left_out: impl FnMut(&LeftOut) -> io::Result<()>,
    ) -> io::Result<Scrubbed> {
        let root = self.runa();
        tree::make_accessible(&root, &root.metadata()?)?;
        let mut scrubbed = Scrubbed::default();
        let (mut kept, mut unwanted) = (Vec::new(), Vec::new());
        tree::walk_on_all_cores(&root, |entry| {
            let Some(reason) = objection(&entry, kept.len(), masker) else {
                tree::make_accessible(&root.join(&entry.path), &entry.metadata)?;
                kept.push((entry.metadata.file_type(), entry.metadata.len(), entry.path));
                return Ok(true);
            };
            scrubbed.left_out.add(&masker.text(&format!("runa/{}", entry.path.display())), reason);
            if unwanted.len() < MAX_ENTRIES {
                unwanted.push(entry.path)
            } else {
                tree::remove(&root.join(entry.path))?
            }
            Ok(false)
        })?;

        // Smallest first, so that one huge file does not crowd out the rest.
        let mut files: Vec<(u64, &PathBuf)> = kept
            .iter()
            .filter(|(kind, ..)| kind.is_file())
            .map(|(_, size, path)| (*size, path))
            .collect();
        files.sort_unstable();
        files.retain(|(size, path)| {
            let fits = *size <= limit - scrubbed.bytes;
            if fits {
                scrubbed.bytes += size;
            } else {
                scrubbed.left_out.add(
                    &masker.text(&format!("runa/{}", path.display())),
                    "larger than limits.record allows",
                );
                unwanted.push(path.to_path_buf());
            }
            fits
        });
        if !unwanted.is_empty() {
            let noted = left_out(&scrubbed.left_out);
            unwanted.iter().try_for_each(|path| tree::remove(&root.join(path)))?;
            noted?;
        }

        if !masker.is_empty() {
            let drafts = self.own("");
            files
                .par_iter()
                .try_for_each(|(_, path)| mask_content(&root.join(path), &drafts, masker))?;
            // Children first, while their parents' names still hold.
            kept.iter().rev().try_for_each(|(kind, _, path)| {
                mask_name(&root.join(path), kind.is_symlink(), masker)
            })?;
        }
        Ok(scrubbed)
    }
}

fn objection(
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
    } else {
        (entries >= MAX_ENTRIES).then_some("too many files")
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
    if copy_masked(path, masker.stream(), io::sink())?.seen().next().is_none() {
        return Ok(());
    }
    // A new file, because the old one may have other names that are being read.
    let draft = drafts
        .join(format!("masked-{}.draft", rayon::current_thread_index().unwrap_or(usize::MAX)));
    copy_masked(path, masker.stream(), File::create(&draft)?)?;
    file::set_mode(&draft, path.metadata()?.mode() & 0o755 | 0o600)?;
    fs::rename(draft, path)
}

fn mask_name(path: &Path, is_link: bool, masker: &Masker) -> io::Result<()> {
    let masked = |text: &OsStr| {
        Some(masker.bytes(text.as_bytes())).filter(|masked| masked != text.as_bytes())
    };
    if is_link && let Some(mut target) = masked(fs::read_link(path)?.as_os_str()) {
        target.truncate(4000);
        fs::remove_file(path)?;
        symlink(OsStr::from_bytes(&target), path)?;
    }
    if let Some(mut name) = masked(path.file_name().unwrap_or_default())
        && path.symlink_metadata().is_ok()
    {
        name.truncate(200);
        let suffixes =
            std::iter::once(String::new()).chain((1..).map(|number| format!("-{number}")));
        let mut candidates = suffixes.map(|suffix| {
            path.with_file_name(OsStr::from_bytes(&[&name, suffix.as_bytes()].concat()))
        });
        candidates
            .find(|candidate| candidate.symlink_metadata().is_err())
            .map(|free| fs::rename(path, free))
            .transpose()?;
    }
    Ok(())
}
