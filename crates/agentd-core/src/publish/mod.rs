//! Whether a session's work is pushed, and how that stands.

pub(crate) mod mode;
mod publication;
pub(crate) mod unfinished;

pub use mode::Publish;
pub use publication::{Delay, Publication, Status};
pub use unfinished::Unfinished;
