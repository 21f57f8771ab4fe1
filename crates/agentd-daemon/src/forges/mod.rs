//! Follows each profile's forge: starts tasks from issues, wakes and ends them, and reports back.
//!
//! ```text
//! supervisor ─▶ watcher ─┬─▶ lookout   which threads may have changed
//!   (one per profile)    └─▶ agenda ─▶ clerk ─┬─ standing, reader   the task and the forge
//!                                             ├─ decide             in agentd-core
//!                                             └─ performer          does what is due
//! ```

mod agenda;
mod clerk;
mod doctor;
mod lookout;
mod performer;
mod reader;
mod site;
mod standing;
mod supervisor;
mod trouble;
mod watcher;

pub use doctor::check_forge;
pub use site::ForgeParts;
pub use supervisor::Forges;
