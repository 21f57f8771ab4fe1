//! Writes, seals, verifies and prunes audit records. `docs/records.md` describes the formats.

mod chain;
mod digests;
mod json;
mod key;
mod link;
mod markers;
mod methodology;
mod output;
mod part;
mod record;
mod root;
mod runa;
mod seal;
mod seal_log;
pub mod summary_v1;
mod sums;
mod survey;
mod transcript;
mod verify;

pub use chain::{Chain, Summed};
pub use key::Key;
pub use link::Link;
pub use methodology::methodology_digest;
pub use output::{OutputLog, OutputView};
pub use part::Part;
pub use record::Record;
pub use root::AuditRoot;
pub use runa::Scrubbed;
pub use survey::{Damage, Finding, Survey};
pub use verify::{Fault, Verifier, faults_in, faults_of, require_intact};
