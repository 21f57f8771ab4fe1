//! What the daemon keeps on disk.

pub mod ledger;
pub mod pauses;
pub mod state_dir;
