//! The queue, the outbox, and an index of the records, in SQLite.
//!
//! The records are the truth. A database that is missing or corrupt is rebuilt from them, at
//! start-up or whenever the damage shows. A single row that does not parse is no reason for that:
//! it is reported and kept, and the other rows go on working.

mod change;
mod concerns;
mod database;
mod entry;
mod fires;
mod handle;
mod holds;
mod outbox;
mod rebuild;
mod row;
mod search;
mod sessions;
mod spending;
mod tasks;
mod unreadable;

pub use change::Change;
pub use entry::{Entry, Next};
pub use handle::{Ledger, PAGE_ENTRIES};
pub use outbox::OutboxItem;
pub use search::{Hit, SearchIndex, Source};
pub use tasks::TaskIndex;
