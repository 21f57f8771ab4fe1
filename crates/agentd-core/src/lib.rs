//! agentd's decisions and shared types. Nothing here waits, reads a clock or touches a file, but
//! that a schedule may look up the local time zone.

#[cfg(not(target_os = "linux"))]
compile_error!("agentd runs on Linux only: it needs user namespaces and rootless Podman.");

pub mod accounts;
pub mod admission;
pub mod agent;
pub mod backlog;
mod changes;
pub mod clock;
pub mod concern;
pub mod container;
pub mod disk;
pub mod forge;
pub mod job_log;
pub mod lifecycle;
pub mod mail;
pub mod mask;
pub mod metering;
pub mod names;
pub mod network;
pub mod notice;
pub mod outage;
pub mod outcome;
pub mod output;
pub mod patch;
mod proposal;
pub mod publish;
pub mod rate;
pub mod repo;
pub mod report;
pub mod schedule;
pub mod search;
pub mod secret;
pub mod sequel;
pub mod summary;
pub mod talk;
pub mod task;
pub mod text;
mod trigger;
pub mod units;
pub mod web;
pub mod webhook;

/// Property tests replay the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
