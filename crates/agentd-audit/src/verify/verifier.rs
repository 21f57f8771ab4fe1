//! Checks each record's seal, and its place in the chain.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Summary;
use agentd_host::file;
use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Serialize;

use super::files::{FileCheck, read_listing};
use crate::key::Key;
use crate::link::Link;
use crate::part::Part;
use crate::record::{SIGNATURE, SUMMARY, SUMS};
use crate::root::AuditRoot;
use crate::survey::is_by_agentd;
use crate::{markers, seal_log, summary_v1, sums};

/// In the state folder. It has a folder for each session that is not sealed yet.
const UNFINISHED: &str = "sessions";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// `PROFILE/SESSION_ID`, or whatever else is at fault.
    pub record: String,
    pub problem: String,
}

impl Fault {
    fn at(path: &Path, problem: impl Into<String>) -> Self {
        Self { record: path.display().to_string(), problem: problem.into() }
    }
}

pub struct Verifier {
    state_dir: PathBuf,
    root: AuditRoot,
    key: Key,
    /// Every seal there has been, by sequence.
    chain: BTreeMap<u64, Link>,
    sequences: HashMap<SessionId, u64>,
    pruned: HashSet<SessionId>,
    general_faults: Vec<Fault>,
    files: FileCheck,
}

/// The faults of one session's record.
pub fn faults_of(state_dir: &Path, root: AuditRoot, summary: &Summary) -> Result<Vec<Fault>> {
    Ok(Verifier::for_session(state_dir, root, summary)?.check_session(summary))
}

/// The faults in the seal of one session's record, and in `part` of it. It is meant to be asked
/// often, and does not read a large file again while that stays untouched.
pub fn faults_in(
    state_dir: &Path,
    root: AuditRoot,
    summary: &Summary,
    part: Part,
) -> Result<Vec<Fault>> {
    let verifier = Verifier::for_session(state_dir, root, summary)?;
    Ok(Verifier { files: FileCheck::quick(part), ..verifier }.check_session(summary))
}

/// Fails unless the session's record is intact, before anything is taken from it.
pub fn require_intact(state_dir: &Path, root: AuditRoot, summary: &Summary) -> Result<()> {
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
        let logged = seal_log::read_all(state_dir)?;
        let markers = markers::read(&root, &key)?;

        let mut faults = Vec::new();
        for path in &markers.forged {
            faults.push(Fault::at(path, "this marker of pruned records is not signed by the key"));
        }
        if logged.is_none() {
            let problem = "seals.log is missing, so a removal of the newest records would not show";
            faults.push(Fault::at(state_dir, problem));
        }

        let pruned = markers.links.iter().map(|link| link.session_id).collect();
        let mut links = markers.links;
        links.extend(logged.unwrap_or_default());

        let verifier = Self::with_links(state_dir, root, key, links);
        faults.extend(verifier.gaps());
        Ok(Self { pruned, general_faults: faults, ..verifier })
    }

    /// Knows only what it takes to check one session, so a long history adds little time.
    fn for_session(state_dir: &Path, root: AuditRoot, summary: &Summary) -> Result<Self> {
        let record = root.record(&summary.profile, summary.session_id);
        let claimed_seal = record.summary().ok().and_then(|stored| stored.seal);
        let sequence = claimed_seal.map_or(0, |seal| seal.sequence);
        let previous = sequence.saturating_sub(1).max(1);

        let needed = [sequence, previous];
        let links = seal_log::read_some(state_dir, summary.session_id, needed)?.unwrap_or_default();
        let is_logged = |sequence: &u64| links.iter().any(|link| link.sequence == *sequence);
        if needed.iter().all(is_logged) {
            Ok(Self::with_links(state_dir, root, Key::load(state_dir)?, links))
        } else {
            // A marker of pruned records may have what the log lacks.
            Self::open(state_dir, root)
        }
    }

    fn with_links(state_dir: &Path, root: AuditRoot, key: Key, links: Vec<Link>) -> Self {
        let chain: BTreeMap<u64, Link> =
            links.into_iter().map(|link| (link.sequence, link)).collect();
        let sequences = chain.values().map(|link| (link.session_id, link.sequence)).collect();
        Self {
            state_dir: state_dir.into(),
            root,
            key,
            chain,
            sequences,
            pruned: HashSet::new(),
            general_faults: Vec::new(),
            files: FileCheck::THOROUGH,
        }
    }

    fn gaps(&self) -> Vec<Fault> {
        let mut gaps = Vec::new();
        let mut expected = 1;
        for &sequence in self.chain.keys() {
            if sequence != expected {
                let problem =
                    format!("the records of seals {expected} to {} were removed", sequence - 1);
                gaps.push(Fault::at(self.root.path(), problem));
            }
            expected = sequence + 1;
        }
        gaps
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

    /// Every record that was sealed and not pruned, oldest first. Then any other that claims a
    /// seal, or that agentd wrote and cannot read.
    pub fn records(&self) -> Result<Vec<(ProfileName, SessionId)>> {
        let links = self.chain.values().filter(|link| !self.is_pruned(link.session_id));
        let mut records: Vec<_> =
            links.map(|link| (link.profile.clone(), link.session_id)).collect();

        for (profile, id) in file::optional(self.root.folders())?.unwrap_or_default() {
            let is_listed = self.link(id).is_some_and(|link| link.profile == profile);
            if !is_listed && self.is_suspect(&profile, id) {
                records.push((profile, id));
            }
        }
        Ok(records)
    }

    /// Of a folder that is not in the chain.
    fn is_suspect(&self, profile: &ProfileName, id: SessionId) -> bool {
        let record = self.root.record(profile, id);
        let Ok(json) = record.read(SUMMARY) else { return false };
        match summary_v1::parse(&json) {
            Ok(summary) => summary.result.is_some(),
            Err(error) => self.is_unfinished(id) || is_by_agentd(&record, &error),
        }
    }

    fn is_unfinished(&self, id: SessionId) -> bool {
        self.link(id).is_none() && self.state_dir.join(UNFINISHED).join(id.to_string()).exists()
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
        let parsed = summary_v1::parse(&json);

        let link = self.link(id);
        let was_edited = link.is_some_and(|link| link.digest != sums::digest(&json));
        match record.read(SIGNATURE) {
            Err(_) if parsed.is_err() && self.is_unfinished(id) => {}
            Err(_) => problems.push(format!("the signature, {SIGNATURE}, was removed")),
            // After an edit, the signature is not what is at fault.
            Ok(signature) if was_edited || self.key.has_signed(&json, &signature) => {}
            Ok(_) => problems.push(format!("{SIGNATURE} is not this key's signature of {SUMMARY}")),
        }
        if was_edited {
            problems.push(format!("{SUMMARY} was edited"));
        }

        let summary = parsed.with_context(|| format!("{SUMMARY} cannot be read"))?;
        let seal = summary.seal.with_context(|| format!("{SUMMARY} has lost its seal"))?;
        if summary.profile != *profile || summary.session_id != id {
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
        if sums::digest(&listing) != seal.sha256sums_digest {
            problems.push(format!("{SUMS} was edited"));
        }

        problems.extend(self.files.problems(&record, &listing)?);
        Ok(())
    }
}
