//! One session, from the queue to its seal.
//!
//! Each phase is a type that owns what it needs, and hands that on by value:
//!
//! ```text
//! Preparing ──▶ Running ──▶ Collecting ──▶ Sealing
//!   │   ▲          │            ▲
//!   │   └──────────┘            │     init was never started: prepare again
//!   └───────────────────────────┘     a stop, or a set-up that failed
//! ```
//!
//! `agentd_core::lifecycle` decides what follows from each event, and that is stored before anything
//! is done about it. The phases reach the world only through an engine and the traits of `ports`.
//! `local` implements those with files, git and the gateway, and the tests' `simulation` in memory.

mod collecting;
mod context;
mod driver;
mod follower;
mod job;
pub mod local;
mod pacing;
mod ports;
mod preparing;
mod rescue;
mod running;
mod sealing;
mod secrets;
#[cfg(test)]
mod simulation;

pub use ports::Ports;
pub use rescue::supervise;
