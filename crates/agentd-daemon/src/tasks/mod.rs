//! Tasks: how they stand, what is said to them, and what makes them go on.
//!
//! ```text
//!                     ┌─ mailbox:  an answer, or any message ─┐
//! sealed ─▶ held row ─┼─ waker:    its time, or other tasks ──┼─▶ the queue
//!                     ├─ concerns: a child needs its parent ──┤
//!                     ├─ follow_ups: its forge has news ──────┤
//!                     ├─ closer:   its forge has ended it ────┤
//!                     └─ stopper:  to be sealed as cancelled ─┘
//! ```
//!
//! Each of these reads the ledger and changes it in the intake's turn, so a wake happens once.

mod backlog;
mod backlog_plan;
mod children;
mod closer;
mod concerns;
mod follow_ups;
mod history;
mod mailbox;
mod parts;
mod restarter;
mod spawner;
mod stopper;
mod views;
mod waker;

pub use backlog::Backlogs;
pub use closer::Closer;
pub use follow_ups::FollowUps;
pub use history::History;
pub use mailbox::{Mailbox, own_uid};
pub use parts::TaskParts;
pub use restarter::Restarter;
pub use stopper::Stopper;
pub use views::TaskViews;
pub use waker::Waker;
