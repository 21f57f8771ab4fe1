//! The built-in coding agent. It runs in the container as the session's command, and reaches its
//! model through the gateway like any other agent. `docs/agent.md` describes it.

mod agent;
mod briefing;
mod console;
mod conversation;
mod end;
mod model;
mod run;
mod tools;
mod worktree;

pub use run::run;

/// Property tests replay the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
