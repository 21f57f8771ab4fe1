//! What the daemon keeps on disk.

pub mod delayed_pushes;
pub mod ledger;
pub mod mail;
pub mod mailboxes;
pub mod pauses;
pub mod records;
pub mod requests;
pub mod search;
pub mod state_dir;
pub mod threads;
