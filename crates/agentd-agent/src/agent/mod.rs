//! The agent's loop, in `driver.rs`, and the parts that it drives.

mod closing;
mod driver;
mod loop_guard;
mod news;
mod opening;
mod prompter;
mod session;
mod wake;

pub use driver::Agent;
pub use opening::Opening;
pub use session::Session;
