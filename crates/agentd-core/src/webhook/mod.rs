//! Whether a forge's delivery is genuine, and whether it starts a run.
//!
//! A request with a right `proof` becomes a `delivery`, which must pass the profile's `filter` and
//! then the `pace`. The other files read the forges' payloads.

mod delivery;
mod filter;
#[cfg(test)]
mod forge_tests;
mod gitea;
mod labels;
mod pace;
mod payload;
mod proof;
mod repository;
#[cfg(test)]
mod tests;
mod vocabulary;

pub use delivery::{Delivery, Fault};
pub use filter::Webhook;
pub use gitea::{Sighting, TimelineEntry};
pub use pace::{Excess, Pace};
pub use proof::{Headers, has_proof};

/// GitHub's own limit is 25 MB.
pub const MAX_BODY_BYTES: usize = 25 << 20;
pub const INPUT_NAME: &str = "event.json";
