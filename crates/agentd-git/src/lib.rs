//! Mirrors, checkouts and saved work, all by the system's git on the host.
//!
//! Once a session has run, its checkout is untrusted. git then gets our own folder as its
//! repository, so it never reads the session's config and never runs its hooks or filters.

mod cache;
mod command;
mod extras;
mod index;
mod local;
mod mirror;
mod refs;
mod remote;
mod restore;
mod save;
mod shortage;
mod spares;
mod stamps;
mod upkeep;
mod workspace;

pub use cache::{Cache, Checkout, Lease, SpareOrder};
pub use command::version;
pub use local::has_uncommitted_edits;
pub use refs::Target;
pub use remote::{Remote, Token};
pub use restore::apply;
pub use save::{SaveRequest, Saved};
pub use shortage::Shortage;
pub use upkeep::Upkeep;
pub use workspace::Workspace;
