//! The wall clock.

use agentd_core::units::Timestamp;

pub fn now() -> Timestamp {
    chrono::Utc::now().into()
}
