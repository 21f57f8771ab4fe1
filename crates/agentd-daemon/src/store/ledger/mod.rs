//! The queue, the outbox, and an index of the records, in SQLite.
//!
//! The records are the truth. A database that is missing or corrupt is rebuilt from them, at
//! start-up or whenever the damage shows. A single row that does not parse is no reason for that:
//! it is reported and kept, and the other rows go on working.

mod database;
mod entry;
mod fires;
mod handle;
mod outbox;
mod rebuild;
mod row;
mod sessions;
mod spending;
mod unreadable;

pub use entry::Entry;
pub use handle::Ledger;
pub use outbox::OutboxItem;
