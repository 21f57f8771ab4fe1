//! The order of seals.
//!
//! Each seal names the one before it. That cannot show that the newest was removed, or say which
//! one is missing, so `seals.log` in the state folder lists them all, beside the key.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Summary;
use agentd_host::file::optional;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::key::Key;
use crate::record::{self, AuditRoot, Record, SIGNATURE, SUMMARY};
use crate::{prune, sums};

const LOG: &str = "seals.log";
const LOG_HEADER: &str = "agentd seals 1\n";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub sequence: u64,
    /// Of `session.json`.
    pub digest: String,
    pub profile: ProfileName,
    pub session_id: SessionId,
}

impl Link {
    /// The link of a sealed record that `key` has signed.
    pub(crate) fn of(record: &Record, key: &Key) -> Option<Self> {
        let json = record.read(SUMMARY).ok()?;
        let Summary { seal, profile, session_id, .. } = record::parse(&json).ok()?;
        let sequence = seal
            .filter(|_| {
                record.read(SIGNATURE).is_ok_and(|signature| key.has_signed(&json, &signature))
            })?
            .sequence;
        Some(Self { sequence, digest: sums::digest(&json), profile, session_id })
    }

    fn parse(line: &str) -> Option<Self> {
        let [sequence, digest, profile, id] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            sequence: sequence.parse().ok()?,
            digest: digest.into(),
            profile: profile.parse().ok()?,
            session_id: id.parse().ok()?,
        })
    }

    fn line(&self) -> String {
        format!("{} {} {} {}\n", self.sequence, self.digest, self.profile, self.session_id)
    }
}

/// Every seal in `seals.log`, or `None` if that is lost.
pub fn logged_links(state_dir: &Path) -> io::Result<Option<Vec<Link>>> {
    read_log(state_dir, |_| true)
}

/// Only those of the session, and those with one of the sequences.
pub(crate) fn logged_links_of(
    state_dir: &Path,
    id: SessionId,
    sequences: [u64; 2],
) -> io::Result<Option<Vec<Link>>> {
    let (end, starts) = (id.to_string(), sequences.map(|sequence| format!("{sequence} ")));
    read_log(state_dir, |line| {
        line.ends_with(&end) || starts.iter().any(|start| line.starts_with(start))
    })
}

fn read_log(state_dir: &Path, is_wanted: impl Fn(&&str) -> bool) -> io::Result<Option<Vec<Link>>> {
    let log = optional(fs::read(state_dir.join(LOG)))?;
    let links = |log: &str| log.lines().filter(is_wanted).filter_map(Link::parse).collect();
    Ok(log.map(|log| links(&String::from_utf8_lossy(&log))))
}

pub struct Chain {
    pub(crate) key: Key,
    pub(crate) root: AuditRoot,
    state_dir: PathBuf,
    pub(crate) head: Mutex<Head>,
}

pub struct Head {
    log: File,
    pub last: Option<Link>,
    /// Lines that could not be written yet.
    unwritten: String,
}

impl Head {
    pub fn advance(&mut self, link: Link) -> io::Result<()> {
        self.unwritten += &link.line();
        self.last = Some(link);
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.unwritten.is_empty() {
            let whole_lines = self.log.metadata()?.len();
            self.log
                .write_all(self.unwritten.as_bytes())
                .inspect_err(|_| drop(self.log.set_len(whole_lines)))?;
            self.unwritten.clear();
            self.log.sync_data()?;
        }
        Ok(())
    }
}

impl Chain {
    /// The caller holds the lock of `state_dir`.
    pub fn open(state_dir: &Path, root: AuditRoot) -> Result<Self> {
        let key = Key::load_or_create(state_dir)?;
        let path = state_dir.join(LOG);
        if !path.exists() {
            let lines: String = surviving_links(&root, &key)?.iter().map(Link::line).collect();
            agentd_host::file::replace_durably(
                &path,
                0o600,
                (LOG_HEADER.to_owned() + &lines).as_bytes(),
            )?;
        }
        let log = File::options().read(true).append(true).open(&path)?;
        let last = last_link(&log).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            key,
            root,
            state_dir: state_dir.into(),
            head: Mutex::new(Head { log, last, unwritten: String::new() }),
        })
    }

    pub fn links(&self) -> io::Result<Vec<Link>> {
        Ok(logged_links(&self.state_dir)?.unwrap_or_default())
    }

    /// The summary of `record`, if a daemon sealed it and was killed before it could say so.
    /// Call this for every unfinished session before sealing any.
    pub fn recover(&self, record: &Record) -> Result<Option<Summary>> {
        let Some(link) = Link::of(record, &self.key) else { return Ok(None) };
        let mut head = self.head.lock().unwrap();
        if link.sequence > head.last.as_ref().map_or(0, |last| last.sequence) {
            head.advance(link)?;
        }
        head.flush()?;
        record.lock()?;
        Ok(Some(record.summary()?))
    }
}

/// Reads only the end, and cuts off a line that a crash left half written.
fn last_link(log: &File) -> io::Result<Option<Link>> {
    let start = log.metadata()?.len().saturating_sub(4096);
    let mut tail = vec![0; (log.metadata()?.len() - start) as usize];
    log.read_exact_at(&mut tail, start)?;
    let whole = tail.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
    log.set_len(start + whole as u64)?;
    Ok(String::from_utf8_lossy(&tail[..whole]).lines().next_back().and_then(Link::parse))
}

fn surviving_links(root: &AuditRoot, key: &Key) -> Result<Vec<Link>> {
    use rayon::prelude::*;
    let sealed = root
        .folders()?
        .into_par_iter()
        .filter_map(|(profile, id)| Link::of(&root.record(&profile, id), key));
    let mut links: Vec<Link> = sealed.collect();
    links.extend(prune::markers(root, key)?.0);
    links.sort_by_key(|link| link.sequence);
    links.dedup();
    Ok(links)
}
