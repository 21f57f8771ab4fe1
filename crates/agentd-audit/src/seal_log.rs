//! `seals.log`, which lists every seal in order.
//!
//! Each seal names the one before it. That cannot show that the newest was removed, or say which
//! one is missing, so this list is kept in the state folder, beside the key.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use agentd_core::names::SessionId;
use agentd_host::file;
use anyhow::{Context, Result};

use crate::link::Link;
use crate::record::append_whole;

const FILE: &str = "seals.log";
const HEADER: &str = "agentd seals 1\n";
/// More than any line takes.
const TAIL_BYTES: u64 = 4096;

/// The end of the log, for the one daemon that appends to it.
pub struct SealLog {
    file: File,
    last: Option<Link>,
    /// Lines that could not be written yet.
    unwritten: String,
}

impl SealLog {
    /// A log that is lost is written anew, from `surviving_links`.
    pub fn open(
        state_dir: &Path,
        surviving_links: impl FnOnce() -> Result<Vec<Link>>,
    ) -> Result<Self> {
        let path = state_dir.join(FILE);
        if !path.exists() {
            let mut text = HEADER.to_owned();
            text.extend(surviving_links()?.iter().map(to_line));
            file::replace_durably(&path, 0o600, text.as_bytes())?;
        }

        let file = File::options().read(true).append(true).open(&path)?;
        let last = last_link(&file).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { file, last, unwritten: String::new() })
    }

    pub fn last(&self) -> Option<&Link> {
        self.last.as_ref()
    }

    pub fn next_sequence(&self) -> u64 {
        self.last().map_or(1, |last| last.sequence + 1)
    }

    /// The link counts even after an error, and the next [`flush`](Self::flush) writes it.
    pub fn append(&mut self, link: Link) -> io::Result<()> {
        self.unwritten += &to_line(&link);
        self.last = Some(link);
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        append_whole(&mut self.file, self.unwritten.as_bytes())?;
        self.unwritten.clear();
        self.file.sync_data()
    }
}

/// Every seal, or `None` if the log is lost.
pub fn read_all(state_dir: &Path) -> io::Result<Option<Vec<Link>>> {
    read_lines(state_dir, |_| true)
}

/// Only the seals of the session, and those with one of the sequences.
pub fn read_some(
    state_dir: &Path,
    id: SessionId,
    sequences: [u64; 2],
) -> io::Result<Option<Vec<Link>>> {
    let end = id.to_string();
    let starts = sequences.map(|sequence| format!("{sequence} "));
    read_lines(state_dir, |line| {
        line.ends_with(&end) || starts.iter().any(|start| line.starts_with(start))
    })
}

fn read_lines(state_dir: &Path, is_wanted: impl Fn(&str) -> bool) -> io::Result<Option<Vec<Link>>> {
    let Some(bytes) = file::optional(fs::read(state_dir.join(FILE)))? else {
        return Ok(None);
    };
    let text = String::from_utf8_lossy(&bytes);
    Ok(Some(text.lines().filter(|line| is_wanted(line)).filter_map(parse_line).collect()))
}

/// Reads only the end, and cuts off a line that a crash left half written.
fn last_link(log: &File) -> io::Result<Option<Link>> {
    let length = log.metadata()?.len();
    let start = length.saturating_sub(TAIL_BYTES);
    let mut tail = vec![0; (length - start) as usize];
    log.read_exact_at(&mut tail, start)?;

    let whole_lines = tail.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
    tail.truncate(whole_lines);
    log.set_len(start + whole_lines as u64)?;

    Ok(String::from_utf8_lossy(&tail).lines().next_back().and_then(parse_line))
}

fn to_line(Link { sequence, digest, profile, session_id }: &Link) -> String {
    format!("{sequence} {digest} {profile} {session_id}\n")
}

fn parse_line(line: &str) -> Option<Link> {
    let [sequence, digest, profile, id] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Link {
        sequence: sequence.parse().ok()?,
        digest: digest.into(),
        profile: profile.parse().ok()?,
        session_id: id.parse().ok()?,
    })
}
