//! From a request to a running session: the intake stores it, and the queue starts it in its turn.

mod dispatcher;
mod intake;
mod lists;
mod recovery;
mod run_request;

pub use dispatcher::Queue;
pub use intake::{Intake, MAX_PREDECESSORS, Turn, after_predecessors};
pub use recovery::Recovery;
#[cfg(test)]
pub use run_request::summarize;
