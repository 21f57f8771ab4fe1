//! The agent's loop, in `driver.rs`, and the parts that it drives.

mod closing;
mod driver;
mod loop_guard;
mod news;
mod prompter;
mod session;

pub use driver::Agent;
pub use session::Session;
