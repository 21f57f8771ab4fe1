//! Whether a session's work is pushed, and how that stands.

mod inheritance;
mod message;
pub(crate) mod mode;
mod publication;
pub(crate) mod unfinished;
mod unpushed;
mod work;

pub use inheritance::{Giver, Inheritance};
pub use message::{commit_message, merge_message};
pub use mode::Publish;
pub use publication::{Delay, Publication, Status, branch_of};
pub use unfinished::Unfinished;
pub use unpushed::Unpushed;
pub use work::{TakenRefs, left_behind, work_for_parent};
