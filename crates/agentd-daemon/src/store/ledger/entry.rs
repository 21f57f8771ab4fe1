//! A session, as the ledger knows it.

use agentd_core::lifecycle::Phase;
use agentd_core::publish::Publication;
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;

/// `row.rs` says how it is stored.
#[derive(Clone, Debug)]
pub struct Entry {
    pub phase: Phase,
    pub summary: Summary,
    /// A retry waits until then.
    pub not_before: Option<Timestamp>,
    pub publication: Option<Publication>,
}
