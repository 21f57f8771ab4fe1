//! Sessions in a world that is all in memory, on a paused clock, with faults at any step.

mod engine;
mod histories;
mod init;
mod job;
mod ports;
mod resting;
mod run;
mod upgrade;
mod world;
