//! The chain of seals, as the daemon extends and prunes it.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use agentd_core::names::SessionId;
use agentd_core::secret::Secret;
use agentd_core::summary::{Seal, Summary};
use agentd_core::units::Timestamp;
use agentd_host::{file, tree};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::key::Key;
use crate::link::Link;
use crate::record::{Record, SIGNATURE, SUMMARY, SUMS};
use crate::root::AuditRoot;
use crate::seal_log::{self, SealLog};
use crate::{markers, seal, summary_v1, sums};

pub struct Chain {
    key: Key,
    root: AuditRoot,
    state_dir: PathBuf,
    log: Mutex<SealLog>,
    /// The records whose sums have been begun, and are not written yet.
    summing: Mutex<HashSet<PathBuf>>,
}

/// A record that lacks only its signature, or not even that.
pub struct Summed(Progress);

enum Progress {
    Sums { digest: String },
    Sealed(Box<Summary>),
}

impl Chain {
    /// The caller holds the lock of `state_dir`.
    pub fn open(state_dir: &Path, root: AuditRoot) -> Result<Self> {
        let key = Key::load_or_create(state_dir)?;
        let log = SealLog::open(state_dir, || surviving_links(&root, &key))?;
        Ok(Self {
            key,
            root,
            state_dir: state_dir.into(),
            log: Mutex::new(log),
            summing: Mutex::default(),
        })
    }

    pub fn links(&self) -> io::Result<Vec<Link>> {
        Ok(seal_log::read_all(&self.state_dir)?.unwrap_or_default())
    }

    /// The summary of `record`, if a daemon sealed it and was killed before it could say so.
    /// Call this for every unfinished session before sealing any.
    pub fn recover(&self, record: &Record) -> Result<Option<Summary>> {
        let Some(link) = Link::of(record, &self.key) else { return Ok(None) };

        let mut log = self.log.lock().unwrap();
        if link.sequence >= log.next_sequence() {
            log.append(link)?;
        }
        log.flush()?;

        seal::make_read_only(record)?;
        Ok(Some(record.summary()?))
    }

    /// Stands for `value` in a record, and says nothing of it to anyone who lacks the signing key.
    pub fn fingerprint(&self, value: &Secret) -> Result<String> {
        self.key.fingerprint(value.expose().as_bytes())
    }

    /// Copies `bundle` into the record, unless its seal has been begun.
    pub fn add_child_bundle(&self, record: &Record, child: SessionId, bundle: &Path) -> Result<()> {
        let _open = self.hold_open(record)?;

        // Here a seal removes what a killed daemon has left of it.
        let draft = record.own("child.draft");
        fs::copy(bundle, &draft)?;
        file::sync(&draft)?;

        fs::create_dir_all(record.child_bundles())?;
        fs::rename(draft, record.child_bundle(child))?;
        file::sync(&record.child_bundles())?;
        Ok(file::sync(&record.own(""))?)
    }

    /// For a child that was refused after all.
    pub fn remove_child_bundle(&self, record: &Record, child: SessionId) -> Result<()> {
        let _open = self.hold_open(record)?;
        file::optional(fs::remove_file(record.child_bundle(child)))?;
        Ok(())
    }

    /// Fails if the record's seal has been begun. It cannot be while the guard lasts.
    fn hold_open(&self, record: &Record) -> Result<MutexGuard<'_, HashSet<PathBuf>>> {
        let summing = self.summing.lock().unwrap();
        let is_closed = summing.contains(record.path()) || record.path().join(SUMS).try_exists()?;
        ensure!(!is_closed, "the session has ended");
        Ok(summing)
    }

    /// The slow half of a seal. Nothing may write to the record from here on.
    pub fn sum(&self, record: &Record) -> Result<Summed> {
        self.summing.lock().unwrap().insert(record.path().to_owned());
        let progress = match self.recover(record)? {
            Some(sealed) => Progress::Sealed(Box::new(sealed)),
            None => Progress::Sums { digest: seal::write_sums(record)? },
        };
        self.summing.lock().unwrap().remove(record.path());
        Ok(Summed(progress))
    }

    /// Seals the record of a session whose container is gone. After an error, both halves can be
    /// repeated.
    pub fn seal(&self, summary: Summary, summed: Summed) -> Result<Summary> {
        let sums_digest = match summed.0 {
            Progress::Sums { digest } => digest,
            Progress::Sealed(sealed) => return Ok(*sealed),
        };

        let record = self.root.record(&summary.profile, summary.session_id);
        let sealed = self.sign(&record, summary, sums_digest)?;
        seal::make_read_only(&record)?;
        Ok(sealed)
    }

    /// Only this part takes turns, so a large record does not hold up the others.
    fn sign(&self, record: &Record, mut summary: Summary, sums_digest: String) -> Result<Summary> {
        let mut log = self.log.lock().unwrap();
        log.flush()?;

        let sequence = log.next_sequence();
        summary.seal = Some(Seal {
            sequence,
            sha256sums_digest: sums_digest,
            previous_seal_digest: log.last().map(|last| last.digest.clone()),
        });
        let json = summary_v1::to_json(&summary);

        let signature = record.path().join(SIGNATURE);
        fs::write(&signature, self.key.sign(&json)?)?;
        file::sync(&signature)?;

        // The rename is the commit point, even if the sync after it failed.
        let replaced = file::replace_durably(&record.path().join(SUMMARY), 0o444, &json);
        if replaced.is_ok() || record.read(SUMMARY).is_ok_and(|stored| stored == json) {
            log.append(Link {
                sequence,
                digest: sums::digest(&json),
                profile: summary.profile.clone(),
                session_id: summary.session_id,
            })?;
        }
        replaced?;
        Ok(summary)
    }

    /// The marker is durable before anything is deleted, so a crash leaves nothing unexplained.
    pub fn prune(&self, records: &[Link], by: &str, now: Timestamp) -> Result<()> {
        markers::write(&self.root, &self.key, records, by, now).context(
            "cannot write the marker of the pruned records; it needs a little free space in the \
             audit root",
        )?;

        for link in records {
            let record = self.root.record(&link.profile, link.session_id);
            tree::remove(record.path())
                .with_context(|| format!("cannot delete {}", record.path().display()))?;
        }
        Ok(())
    }
}

/// What the records and the markers still tell of the chain.
fn surviving_links(root: &AuditRoot, key: &Key) -> Result<Vec<Link>> {
    let mut links: Vec<Link> = root
        .folders()?
        .into_par_iter()
        .filter_map(|(profile, id)| Link::of(&root.record(&profile, id), key))
        .collect();
    links.extend(markers::read(root, key)?.links);

    links.sort_by_key(|link| link.sequence);
    links.dedup();
    Ok(links)
}
