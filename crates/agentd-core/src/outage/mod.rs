//! Troubles outside agentd that pass, such as a spent quota, and that runs wait for.

mod obstacle;

pub use obstacle::{Obstacle, Outage};
