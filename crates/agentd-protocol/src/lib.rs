//! What agentd's parts say to each other and to the world: the API, the link to init, a session's
//! talk with its operator, and notices.

pub mod api;
pub mod frame;
pub mod link;
pub mod notice;
pub mod talk;

/// Property tests replay the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
