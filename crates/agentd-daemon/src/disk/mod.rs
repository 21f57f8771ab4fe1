//! Keeps the disks from filling up, and a full one from stopping the daemon.

mod reserves;
mod retention;
mod usage;
mod watch;

pub use reserves::Reserves;
pub use retention::Retention;
pub use watch::DiskWatch;
