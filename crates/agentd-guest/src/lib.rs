//! Init: PID 1 of every session's container.
//!
//! It gets its job over the link, so the engine never sees a credential. It masks the output, and
//! holds that and the job's report until the daemon has taken them, so a session can outlive the
//! daemon. It is one thread around one `poll`.

mod backlog;
mod git;
mod handover;
mod init;
mod link;
mod output;
mod processes;
mod setup;
mod shortage;
mod talk;
mod trust;

pub use handover::{Shell, Sockets, fetch_sockets, fetch_terminal};
pub use init::run;
pub use talk::{exchange, talk};
