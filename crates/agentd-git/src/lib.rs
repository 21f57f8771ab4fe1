//! Mirrors, checkouts and saved work, all by the system's git on the host.
//!
//! Once a session has run, its checkout is untrusted. git then gets our own folder as its
//! repository, so it never reads the session's config and never runs its hooks or filters.
//!
//! - `cache/` keeps a mirror and spare checkouts of each repository, and hands them to runs.
//! - `checkout/` makes a session's clone.
//! - `save/` turns what the session did there into a bundle and a patch.
//! - `push.rs` adds such a bundle to a branch, and `pull_branch.rs` plans a follow-up on that.
//! - `apply.rs` brings such a bundle into the user's own clone, and `stored.rs` to another task.

mod apply;
mod away;
mod borrow;
mod cache;
mod checkout;
mod command;
mod index;
mod layout;
mod local;
mod mirror;
mod origin;
mod overtaken;
mod pull_branch;
mod push;
mod refs;
mod remote;
mod save;
mod shortage;
mod stamps;
mod stderr;
mod stored;
mod trial;
mod workspace;

pub use apply::apply;
pub use away::Away;
pub use cache::{Cache, CheckedOut, Checkout, Lease, SpareOrder, Upkeep};
pub use checkout::catch_up::Merged;
pub use checkout::kept::{is_restorable, misplaced_runa};
pub use command::version;
pub use local::has_uncommitted_edits;
pub use overtaken::Overtaken;
pub use pull_branch::PullBranch;
pub use refs::Target;
pub use remote::{Remote, Token};
pub use save::{SaveRequest, Saved, Scope};
pub use shortage::Shortage;
pub use stored::{Pack, StoredWork};
pub use workspace::Workspace;

#[cfg(test)]
mod tests;
