//! What starts runs with nobody asking: schedules, webhooks and mail.

mod gitea;
mod inbox;
mod scheduler;
mod skipped;
mod webhooks;

pub use inbox::{Clerk, InboxReader, check_inbox};
pub use scheduler::Scheduler;
pub use webhooks::{Verdict, Webhooks};
