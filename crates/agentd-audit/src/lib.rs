//! Writes, seals, verifies and prunes audit records. `docs/records.md` describes the formats.

mod agent;
mod chain;
mod digests;
mod key;
mod methodology;
mod output;
mod part;
mod prune;
mod record;
mod runa;
mod seal;
mod sums;
mod verify;

pub use chain::{Chain, Link, logged_links};
pub use key::Key;
pub use methodology::methodology_digest;
pub use output::{OutputLog, OutputView};
pub use part::Part;
pub use record::{AuditRoot, Record};
pub use runa::Scrubbed;
pub use seal::Summed;
pub use verify::{Fault, Verifier, faults_in, faults_of, vouch_for};
