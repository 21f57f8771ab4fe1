//! The running job: its processes, their output, and the operator's shells.

mod command;
mod git;
mod load;
mod output;
mod processes;
mod shells;
mod shortage;
mod timer;

pub use processes::{Processes, signal_all};
pub use shells::Shell;
pub use shortage::OomScore;
