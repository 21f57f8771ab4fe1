//! A task is a piece of work: the sessions that retry, resume or wake from one another.
//!
//! It is stored only as those sessions. One that waits is its next session, held back until what it
//! waits for has come.

mod awaited;
mod conflict;
mod membership;
mod state;
mod wait;
mod wake;

pub use awaited::{Awaited, describe_awaited};
pub use conflict::Conflict;
pub use membership::{Allowance, Handover, MAX_DEPTH, MAX_TREE_TASKS, Membership, TaskId};
pub use state::TaskState;
pub use wait::{Wait, WaitKind};
pub use wake::{Cause, Wake};

pub use crate::container::{CAUSE_VARIABLE, WAKE_FILE, WAKE_VARIABLE};
