//! Sealing: sum every file, sign the summary, and make it all durable and read-only.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use agentd_core::summary::{Seal, Summary};
use agentd_host::file;
use agentd_host::tree::{self, Entry};
use anyhow::Result;
use rayon::prelude::*;

use crate::chain::{Chain, Link};
use crate::output::OVERFLOW;
use crate::record::{LINKS, Record, SIGNATURE, SUMMARY, SUMS, to_json};
use crate::sums;

/// With more files than this, flushing the whole file system is quicker than flushing each.
const MOST_SINGLE_SYNCS: usize = 200;

/// A record that lacks only its signature, or not even that.
pub struct Summed(Progress);

enum Progress {
    Sums { digest: String },
    Sealed(Box<Summary>),
}

impl Chain {
    /// The slow half of a seal. Nothing may write to the record from here on.
    pub fn sum(&self, record: &Record) -> Result<Summed> {
        Ok(Summed(match self.recover(record)? {
            Some(sealed) => Progress::Sealed(Box::new(sealed)),
            None => Progress::Sums { digest: record.write_sums()? },
        }))
    }

    /// Seals the record of a session whose container is gone. After an error, both halves can be
    /// repeated.
    pub fn seal(&self, mut summary: Summary, summed: Summed) -> Result<Summary> {
        let record = self.root.record(&summary.profile, summary.session_id);
        let sha256sums_digest = match summed.0 {
            Progress::Sums { digest } => digest,
            Progress::Sealed(sealed) => return Ok(*sealed),
        };

        // Only this part takes turns, so a large record does not hold up the others.
        let mut head = self.head.lock().unwrap();
        head.flush()?;
        let sequence = head.last.as_ref().map_or(0, |last| last.sequence) + 1;
        let previous_seal_digest = head.last.as_ref().map(|last| last.digest.clone());
        summary.seal = Some(Seal { sequence, sha256sums_digest, previous_seal_digest });
        let json = to_json(&summary);
        let link = Link {
            sequence,
            digest: sums::digest(&json),
            profile: summary.profile.clone(),
            session_id: summary.session_id,
        };
        let signature = record.0.join(SIGNATURE);
        fs::write(&signature, self.key.sign(&json)?)?;
        file::sync(&signature)?;
        let committed = file::replace_durably(&record.0.join(SUMMARY), 0o444, &json);
        // The rename is the commit point, even if the sync after it failed.
        if committed.is_ok() || record.read(SUMMARY).is_ok_and(|stored| stored == json) {
            head.advance(link)?;
        }
        committed?;
        drop(head);
        record.lock()?;
        Ok(summary)
    }
}

impl Record {
    /// Returns the digest of `SHA256SUMS`, once that and all that it lists is on disk.
    fn write_sums(&self) -> io::Result<String> {
        tree::remove(&self.own(OVERFLOW))?;
        for entry in fs::read_dir(self.own(""))? {
            let path = entry?.path();
            let is_from_a_failed_seal =
                [SUMS, LINKS, SIGNATURE].iter().any(|name| path.ends_with(name));
            if is_from_a_failed_seal || path.extension().is_some_and(|kind| kind == "draft") {
                fs::remove_file(path)?;
            }
        }
        let mut entries = tree::list(&self.0)?;
        entries.retain(|entry| entry.path != Path::new(SUMMARY));
        let links = entries.iter().filter(|entry| entry.metadata.is_symlink());
        let links = links
            .map(|entry| sums::link_line(&self.0, &entry.path))
            .collect::<io::Result<Vec<_>>>()?;
        if !links.is_empty() {
            fs::write(self.0.join(LINKS), links.concat())?;
            entries.push(Entry { path: LINKS.into(), metadata: self.0.join(LINKS).metadata()? });
        }
        let files = entries.par_iter().filter(|entry| entry.metadata.is_file());
        let lines = files.map(|entry| {
            Ok(sums::sum_line(&sums::file_digest(&self.0.join(&entry.path))?, &entry.path))
        });
        let listing = lines.collect::<io::Result<Vec<_>>>()?.concat();
        fs::write(self.0.join(SUMS), &listing)?;

        if entries.len() > MOST_SINGLE_SYNCS {
            nix::unistd::syncfs(File::open(&self.0)?)?;
        } else {
            let inside = entries
                .iter()
                .filter(|entry| !entry.metadata.is_symlink())
                .map(|entry| self.0.join(&entry.path));
            let around = self.0.ancestors().take(3).map(Path::to_owned);
            inside
                .chain([self.0.join(SUMS)])
                .chain(around)
                .try_for_each(|path| file::sync(&path))?;
        }
        Ok(sums::digest(&listing))
    }

    /// Takes away every right to write, and takes back what a root daemon gave the session.
    pub(crate) fn lock(&self) -> io::Result<()> {
        let ours = self.0.metadata()?;
        tree::walk(&self.0, |Entry { path, metadata }| {
            let path = self.0.join(path);
            if metadata.uid() != ours.uid() {
                lchown(&path, Some(ours.uid()), Some(ours.gid()))?;
            }
            if !metadata.is_symlink() {
                file::set_mode(&path, if metadata.mode() & 0o100 == 0 { 0o444 } else { 0o555 })?;
            }
            Ok(true)
        })?;
        file::set_mode(&self.0, 0o555)
    }
}
