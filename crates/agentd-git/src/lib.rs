//! Mirrors, checkouts and saved work, all by the system's git on the host.
//!
//! Once a session has run, its checkout is untrusted. git then gets our own folder as its
//! repository, so it never reads the session's config and never runs its hooks or filters.

mod cache;
mod command;
mod extras;
mod mirror;
mod refs;
mod remote;
mod restore;
mod save;
mod spares;
mod stamps;
mod workspace;

pub use cache::{Cache, Lease, SpareOrder};
pub use command::version;
pub use refs::Target;
pub use remote::{Remote, Token};
pub use restore::apply;
pub use save::{SaveRequest, Saved};
pub use workspace::Workspace;
