//! The daemon. Each folder is a part, and uses only those to its right:
//!
//! ```text
//! http ─▶ triggers ─▶ forges ─▶ tasks ─▶ queue ─▶ session ─▶ publish ─▶ notify ─▶ disk
//!      ─▶ live ─▶ outages ─▶ store
//! ```
//!
//! `assembly` makes the parts and gives each what it uses. `daemon` runs them.

mod assembly;
mod background;
mod clock;
mod config;
mod credentials;
mod daemon;
mod disk;
mod engine_upkeep;
mod forge_clients;
mod forges;
mod http;
mod instance;
mod live;
pub mod logging;
mod memory;
mod metrics;
mod notify;
mod outages;
mod publish;
mod queue;
mod refusal;
mod reload;
mod session;
mod store;
mod tasks;
mod triggers;

pub use credentials::problems as credential_problems;
pub use daemon::run;
pub use forges::check_forge;
pub use triggers::check_inbox;
