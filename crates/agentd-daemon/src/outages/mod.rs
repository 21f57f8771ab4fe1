//! Which quotas, models and remotes are out. The rules are in `agentd_core::outage`.

mod file;
mod gate;
mod needs;
mod tracker;

pub use gate::{Applicant, Gate};
pub use needs::quota_of;
pub use tracker::Outages;
