//! Troubles outside agentd that pass, such as a spent quota, and that runs wait for.
//!
//! ```text
//! a reply ─▶ Denial ─▶ ModelRefusal ─▶ Fate: park ─▶ Sighting ─▶ Board ─▶ which runs start
//!                           a remote that is away ───────┘
//! ```

mod board;
#[cfg(test)]
mod board_tests;
mod denial;
mod obstacle;
mod refusal;

pub use board::{Board, Ongoing, PATIENCE, Run, Sighting};
pub use denial::{Denial, DenialKind};
pub use obstacle::{Obstacle, Outage};
pub use refusal::{Fate, Key, ModelRefusal, Stop};
