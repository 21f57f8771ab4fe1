//! What starts runs with nobody asking: schedules and webhooks.

mod gitea;
mod scheduler;
mod skipped;
mod webhooks;

pub use scheduler::Scheduler;
pub use webhooks::{Verdict, Webhooks};
