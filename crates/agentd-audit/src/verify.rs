//! Checks records against their seals, and the seals against the chain.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Summary;
use agentd_host::tree::{self, Entry};
use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Serialize;

use crate::chain::{Link, logged_links, logged_links_of};
use crate::key::Key;
use crate::part::Part;
use crate::record::{self, AuditRoot, LINKS, Record, SIGNATURE, SUMMARY, SUMS};
use crate::{digests, prune, sums};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// `PROFILE/SESSION_ID`, or whatever else is at fault.
    pub record: String,
    pub problem: String,
}

pub struct Verifier {
    root: AuditRoot,
    key: Key,
    /// Every seal there has been, by sequence.
    chain: BTreeMap<u64, Link>,
    sequences: HashMap<SessionId, u64>,
    pruned: HashSet<SessionId>,
    general_faults: Vec<Fault>,
    /// Of each record, besides its seal.
    part: Part,
    file_digest: fn(&Path) -> std::io::Result<String>,
}

/// The faults of one session's record.
pub fn faults_of(state_dir: &Path, root: AuditRoot, summary: &Summary) -> Result<Vec<Fault>> {
    Ok(Verifier::around(state_dir, root, summary)?.check_session(summary))
}

/// The faults in the seal of one session's record, and in `part` of it. It is meant to be asked
/// often, and does not read a large file again while that stays untouched.
pub fn faults_in(
    state_dir: &Path,
    root: AuditRoot,
    summary: &Summary,
    part: Part,
) -> Result<Vec<Fault>> {
    let verifier = Verifier::around(state_dir, root, summary)?;
    Ok(Verifier { part, file_digest: digests::remembered, ..verifier }.check_session(summary))
}

/// Fails unless the session's record is intact, before anything is taken from it.
pub fn vouch_for(state_dir: &Path, root: AuditRoot, summary: &Summary) -> Result<()> {
    match faults_of(state_dir, root, summary)?.first() {
        Some(fault) => bail!(
            "the record of {} does not verify ({}), so its work is not used; see agentd audit \
             verify",
            summary.session_id,
            fault.problem
        ),
        None => Ok(()),
    }
}

impl Verifier {
    /// Needs no daemon, and is not misled by one that is sealing meanwhile.
    pub fn open(state_dir: &Path, root: AuditRoot) -> Result<Self> {
        let key = Key::load(state_dir)?;
        let logged = logged_links(state_dir)?;
        let (pruned, forged) = prune::markers(&root, &key)?;
        let fault = |record: &Path, problem: &str| Fault {
            record: record.display().to_string(),
            problem: problem.into(),
        };
        let mut general_faults: Vec<Fault> = forged
            .iter()
            .map(|path| fault(path, "this marker of pruned records is not signed by the key"))
            .collect();
        general_faults.extend(logged.is_none().then(|| {
            fault(
                state_dir,
                "seals.log is missing, so a removal of the newest records would not show",
            )
        }));
        let known = Self::of(root, key, pruned.iter().cloned().chain(logged.into_iter().flatten()));
        let mut expected = 1;
        for sequence in known.chain.keys() {
            if *sequence != expected {
                general_faults.push(fault(
                    known.root.path(),
                    &format!("the records of seals {expected} to {} were removed", sequence - 1),
                ));
            }
            expected = sequence + 1;
        }
        let pruned = pruned.iter().map(|link| link.session_id).collect();
        Ok(Self { pruned, general_faults, ..known })
    }

    /// Knows only what it takes to check one session, so a long history adds little time.
    fn around(state_dir: &Path, root: AuditRoot, summary: &Summary) -> Result<Self> {
        let Summary { profile, session_id, .. } = summary;
        let claimed = root.record(profile, *session_id).summary().ok().and_then(|own| own.seal);
        let sequence = claimed.map_or(0, |seal| seal.sequence);
        let needed = [sequence, sequence.saturating_sub(1).max(1)];
        let links = logged_links_of(state_dir, *session_id, needed)?.unwrap_or_default();

        // Only if the log lacks one can a marker of pruned records have it.
        match needed.iter().all(|n| links.iter().any(|link| link.sequence == *n)) {
            true => Ok(Self::of(root, Key::load(state_dir)?, links)),
            false => Self::open(state_dir, root),
        }
    }

    fn of(root: AuditRoot, key: Key, links: impl IntoIterator<Item = Link>) -> Self {
        let chain: BTreeMap<u64, Link> =
            links.into_iter().map(|link| (link.sequence, link)).collect();
        let sequences = chain.values().map(|link| (link.session_id, link.sequence)).collect();
        Self {
            root,
            key,
            chain,
            sequences,
            pruned: HashSet::new(),
            general_faults: Vec::new(),
            part: Part::Whole,
            file_digest: sums::file_digest,
        }
    }

    /// What is wrong with the chain as a whole.
    pub fn general_faults(&self) -> &[Fault] {
        &self.general_faults
    }

    pub fn pruned(&self) -> usize {
        self.pruned.len()
    }

    /// A folder that has come back in a pruned record's place is checked like any other.
    pub fn is_pruned(&self, id: SessionId) -> bool {
        let is_gone = |link: &Link| !self.root.record(&link.profile, id).path().exists();
        self.pruned.contains(&id) && self.link(id).is_some_and(is_gone)
    }

    /// Every record that was sealed and not pruned, oldest first, and any other that claims a seal.
    pub fn records(&self) -> Result<Vec<(ProfileName, SessionId)>> {
        let links = self.chain.values().filter(|link| !self.is_pruned(link.session_id));
        let mut records: Vec<_> =
            links.map(|link| (link.profile.clone(), link.session_id)).collect();
        for (profile, id) in agentd_host::file::optional(self.root.folders())?.unwrap_or_default() {
            let is_listed = self.link(id).is_some_and(|link| link.profile == profile);
            if !is_listed
                && self
                    .root
                    .record(&profile, id)
                    .summary()
                    .is_ok_and(|summary| summary.result.is_some())
            {
                records.push((profile, id));
            }
        }
        Ok(records)
    }

    /// Every session that was ever sealed, oldest first.
    pub fn sealed(&self) -> impl DoubleEndedIterator<Item = &Link> {
        self.chain.values()
    }

    /// Checks on all cores. `done` is called after each record.
    pub fn check(
        &self,
        records: &[(ProfileName, SessionId)],
        done: impl Fn() + Sync,
    ) -> Vec<Fault> {
        let check = |(profile, id): &(ProfileName, SessionId)| {
            let mut problems = Vec::new();
            if let Err(error) = self.check_one(profile, *id, &mut problems) {
                problems.push(format!("{error:#}"));
            }
            done();
            let record = format!("{profile}/{id}");
            problems.into_iter().map(move |problem| Fault { record: record.clone(), problem })
        };
        records.par_iter().flat_map_iter(check).collect()
    }

    fn check_session(&self, summary: &Summary) -> Vec<Fault> {
        self.check(&[(summary.profile.clone(), summary.session_id)], || ())
    }

    fn link(&self, id: SessionId) -> Option<&Link> {
        self.chain.get(self.sequences.get(&id)?)
    }

    fn check_one(
        &self,
        profile: &ProfileName,
        id: SessionId,
        problems: &mut Vec<String>,
    ) -> Result<()> {
        let record = self.root.record(profile, id);
        if !record.path().symlink_metadata().is_ok_and(|folder| folder.is_dir()) {
            bail!("the record was removed");
        }
        let json = record.read(SUMMARY).with_context(|| format!("{SUMMARY} was removed"))?;
        let link = self.link(id);
        let is_logged = link.map(|link| link.digest == sums::digest(&json));
        match (record.read(SIGNATURE), is_logged) {
            (Err(_), _) => problems.push(format!("the signature, {SIGNATURE}, was removed")),
            (Ok(_), Some(false)) => {}
            (Ok(signature), _) if self.key.has_signed(&json, &signature) => {}
            (Ok(_), _) => {
                problems.push(format!("{SIGNATURE} is not this key's signature of {SUMMARY}"))
            }
        }
        problems.extend((is_logged == Some(false)).then(|| format!("{SUMMARY} was edited")));
        let summary = record::parse(&json).with_context(|| format!("{SUMMARY} cannot be read"))?;
        let seal = summary.seal.with_context(|| format!("{SUMMARY} has lost its seal"))?;
        if (&summary.profile, summary.session_id) != (profile, id) {
            problems.push(format!(
                "the record was copied or moved here from {}/{}",
                summary.profile, summary.session_id
            ));
        } else if link.is_none() && self.chain.contains_key(&seal.sequence) {
            problems.push("the record is not in the chain".into());
        }
        if let Some(previous) = self.chain.get(&seal.sequence.saturating_sub(1))
            && seal.previous_seal_digest.as_ref() != Some(&previous.digest)
        {
            problems.push(format!(
                "the seal does not follow that of {}/{}",
                previous.profile, previous.session_id
            ));
        }
        let listing = read_listing(&record, SUMS).with_context(|| format!("{SUMS} was removed"))?;
        problems.extend(
            (sums::digest(&listing) != seal.sha256sums_digest)
                .then(|| format!("{SUMS} was edited")),
        );
        self.check_files(&record, &listing, problems)
    }

    fn check_files(
        &self,
        record: &Record,
        listing: &[u8],
        problems: &mut Vec<String>,
    ) -> Result<()> {
        let mut files = sums::parse(listing);
        let link_listing = if files.contains_key(LINKS.as_bytes()) {
            read_listing(record, LINKS).unwrap_or_default()
        } else {
            Vec::new()
        };
        let mut links = sums::parse(&link_listing);
        for listed in [&mut files, &mut links] {
            listed.retain(|path, _| self.part.includes(Path::new(OsStr::from_bytes(path))));
        }

        let mut present = Vec::new();
        let walked = tree::walk(record.path(), |Entry { path, metadata }| {
            if !self.part.includes(&path) {
                return Ok(false);
            }
            if !metadata.is_dir()
                && ![SUMMARY, SIGNATURE, SUMS].iter().any(|name| path == Path::new(name))
            {
                let listed = if metadata.is_symlink() { &mut links } else { &mut files };
                present.push((
                    listed.remove(&sums::escaped(&path)[..]),
                    metadata.is_symlink(),
                    path,
                ));
            }
            Ok(true)
        });
        walked.context("the record cannot be read")?;
        let check = |(expected, is_link, path): (Option<&[u8]>, bool, std::path::PathBuf)| {
            let Some(expected) = expected else {
                return Some(format!("{} was added", path.display()));
            };
            let full = record.path().join(&path);
            match if is_link { sums::link_digest(&full) } else { (self.file_digest)(&full) } {
                Ok(digest) if digest.as_bytes() == expected => None,
                Ok(_) => Some(format!("{} was edited", path.display())),
                Err(error) => Some(format!("{} cannot be read: {error}", path.display())),
            }
        };
        problems.par_extend(present.into_par_iter().filter_map(check));
        problems.extend(
            files
                .keys()
                .chain(links.keys())
                .map(|path| format!("{} was removed", String::from_utf8_lossy(path))),
        );
        Ok(())
    }
}

fn read_listing(record: &Record, name: &str) -> std::io::Result<Vec<u8>> {
    agentd_host::file::read_at_most(
        agentd_host::file::open_regular(&record.path().join(name))?,
        4 << 30,
    )
}
