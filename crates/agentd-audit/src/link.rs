//! One seal's place in the chain.

use agentd_core::names::{ProfileName, SessionId};
use serde::{Deserialize, Serialize};

use crate::key::Key;
use crate::record::{Record, SIGNATURE, SUMMARY};
use crate::{summary_v1, sums};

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
        let summary = summary_v1::parse(&json).ok()?;
        let seal = summary.seal?;

        let signature = record.read(SIGNATURE).ok()?;
        if !key.has_signed(&json, &signature) {
            return None;
        }

        Some(Self {
            sequence: seal.sequence,
            digest: sums::digest(&json),
            profile: summary.profile,
            session_id: summary.session_id,
        })
    }
}
