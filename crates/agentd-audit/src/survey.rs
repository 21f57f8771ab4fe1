//! Says what each folder of the audit root holds, for those who have no ledger to ask.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Summary;
use agentd_host::file;
use anyhow::Result;
use rayon::prelude::*;

use crate::key::Key;
use crate::link::Link;
use crate::record::{Record, SIGNATURE, SUMMARY};
use crate::root::AuditRoot;
use crate::summary_v1::{self, ParseError};
use crate::{seal_log, sums};

pub struct Survey {
    root: AuditRoot,
    key: Key,
    links: HashMap<SessionId, Link>,
}

pub enum Finding {
    Sealed(Result<Summary, Damage>),
    /// The record of a session that has begun. Its result and seal, if any, are not checked.
    Unfinished(Result<Summary, Damage>),
}

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("{SUMMARY} cannot be read: {0}")]
    Io(io::Error),
    #[error("{SUMMARY} cannot be read: {0}")]
    Unparsable(ParseError),
    #[error("{SUMMARY} was edited after its seal")]
    Edited,
}

impl Survey {
    pub fn open(state_dir: &Path, root: AuditRoot) -> Result<Self> {
        let links = seal_log::read_all(state_dir)?.unwrap_or_default();
        Ok(Self {
            root,
            key: Key::load_or_create(state_dir)?,
            links: links.into_iter().map(|link| (link.session_id, link)).collect(),
        })
    }

    pub fn was_ever_sealed(&self, id: SessionId) -> bool {
        self.links.contains_key(&id)
    }

    /// Looks at the folders on all cores, and leaves out those that agentd did not write.
    ///
    /// `has_begun` must go by something outside the audit root. Otherwise anyone who can write
    /// there could have a record signed.
    pub fn examine(
        &self,
        folders: Vec<(ProfileName, SessionId)>,
        has_begun: impl Fn(SessionId) -> bool + Sync,
    ) -> Vec<(ProfileName, SessionId, Finding)> {
        let examine = |(profile, id): (ProfileName, SessionId)| {
            let record = self.root.record(&profile, id);
            let finding = match self.links.get(&id) {
                Some(link) if link.profile != profile => return None,
                Some(link) => Finding::Sealed(logged_summary(&record, link)?),
                None if has_begun(id) => Finding::Unfinished(read_summary(&record)?),
                None => Finding::Sealed(self.unlogged_summary(&record)?),
            };

            let (Finding::Sealed(summary) | Finding::Unfinished(summary)) = &finding;
            let is_a_copy = summary
                .as_ref()
                .is_ok_and(|summary| summary.session_id != id || summary.profile != profile);
            (!is_a_copy).then_some((profile, id, finding))
        };
        folders.into_par_iter().filter_map(examine).collect()
    }

    /// The log was lost since this record was sealed, or it never was.
    fn unlogged_summary(&self, record: &Record) -> Option<Result<Summary, Damage>> {
        let json = record.read(SUMMARY).ok()?;
        let summary = match summary_v1::parse(&json) {
            Ok(summary) => summary,
            Err(error) if is_by_agentd(record, &error) => {
                return Some(Err(Damage::Unparsable(error)));
            }
            Err(_) => return None,
        };
        summary.seal.as_ref()?;

        // A history outlives the loss of its key, though nothing can check it then.
        let signature = record.read(SIGNATURE).unwrap_or_default();
        if self.key.has_signed(&json, &signature) || self.key.is_foreign(&signature) {
            Some(Ok(summary))
        } else {
            Some(Err(Damage::Edited))
        }
    }
}

/// Whether a summary that does not parse is agentd's all the same. Other programs' are not signed.
pub fn is_by_agentd(record: &Record, error: &ParseError) -> bool {
    matches!(error, ParseError::Ending(_)) || record.path().join(SIGNATURE).exists()
}

fn logged_summary(record: &Record, link: &Link) -> Option<Result<Summary, Damage>> {
    let summary = read_json(record)?.and_then(|json| {
        if sums::digest(&json) != link.digest {
            return Err(Damage::Edited);
        }
        summary_v1::parse(&json).map_err(Damage::Unparsable)
    });
    Some(summary)
}

fn read_summary(record: &Record) -> Option<Result<Summary, Damage>> {
    Some(read_json(record)?.and_then(|json| summary_v1::parse(&json).map_err(Damage::Unparsable)))
}

/// `None` if there is no summary.
fn read_json(record: &Record) -> Option<Result<Vec<u8>, Damage>> {
    file::optional(record.read(SUMMARY)).map_err(Damage::Io).transpose()
}
