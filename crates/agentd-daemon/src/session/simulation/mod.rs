//! Sessions in a world that is all in memory, on a paused clock, with faults at any step.

mod engine;
mod histories;
mod init;
mod ports;
mod run;
mod upgrade;
mod world;
