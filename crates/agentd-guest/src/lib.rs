//! Init: PID 1 of every session's container.
//!
//! It gets its job over the link, so the engine never sees a credential. It masks the output, and
//! holds that and the job's report until the daemon has taken them, so a session can outlive the
//! daemon. It is one thread around one `poll`.

mod backlog;
mod handover;
mod init;
mod job;
mod link;
mod setup;
pub mod talk;

pub use handover::{Sockets, fetch_sockets, fetch_terminal};
pub use init::run;
pub use job::Shell;
