//! A session's ports on this machine: the ledger, the disks, the record, git and the gateway.

mod bookkeeper;
mod capacity;
mod checkout;
mod factory;
mod files;
mod idleness;
mod inheritance;
mod merging;
mod network;
mod parking;
mod recorder;
mod saving;
mod sequels;
mod shared_budget;
mod snapshots;
mod sources;
mod workspace;

pub use bookkeeper::LocalBookkeeper;
pub use capacity::LocalCapacity;
pub use factory::LocalFactory;
pub use sequels::Sequels;
pub use snapshots::{ChildPack, Snapshots};
pub use workspace::{MountCheck, Workspaces};
