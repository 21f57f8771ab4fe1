//! A session that an earlier release began runs on.

use std::sync::Arc;

use agentd_core::lifecycle::Phase;
use agentd_core::outcome::Outcome;
use agentd_core::report::Step;
use agentd_core::summary::Masking;

use super::job::Script;
use super::run::{paused_runtime, queued_run, run_to_the_seal};
use super::world::{Container, History, World};

/// What an init and a daemon of one version say to each other when that daemon adopts a session.
macro_rules! recording {
    ($path:literal) => {
        include_bytes!(concat!("../../../../agentd/tests/fixtures/", $path, ".frames"))
    };
}

fn adopt(script: Script, from_init: &'static [u8], to_init: &[u8]) -> Arc<World> {
    let mut running = queued_run(script);
    running.phase = Phase::Running;
    running.summary.image_digest = Some("digest".into());
    let world = World::new(running, script, History::new());
    world.state().container =
        Some(Container { recording: Some(from_init), ..Container::default() });

    paused_runtime().block_on(run_to_the_seal(&world));

    let heard = world.state().heard_by_init.clone();
    assert!(!heard.is_empty());
    assert!(to_init.starts_with(&heard), "it was said in other words: {}", heard.escape_ascii());
    world
}

#[test]
fn a_session_that_0_1_0_began_is_adopted_and_sealed() {
    let world = adopt(Script::Plain, recording!("link-1/from-init"), recording!("link-1/to-init"));

    let state = world.state();
    let result = state.ledger.summary.result.as_ref().unwrap();
    assert_eq!(result.ending.outcome, Outcome::WorkFailed);
    assert_eq!(result.ending.exit_code, Some(5));
    assert_eq!(state.record.output, b"out [masked:KEY]\nerr\n");
    assert_eq!(result.masking, Masking::Complete);
    assert_eq!(state.record.masked[0].value.expose(), "not-a-real-key");
}

#[test]
fn a_session_of_link_2_is_adopted_at_its_boundary() {
    let script = Script::FailsVerify;
    let world = adopt(script, recording!("link-2/from-init"), recording!("link-2/to-init"));

    let state = world.state();
    let result = state.ledger.summary.result.as_ref().unwrap();
    assert_eq!(state.boundaries, [Step::Verify]);
    assert_eq!(result.ending.outcome, Outcome::WorkFailed);
    assert_eq!(result.verify_output.as_deref(), Some("red\n"));
    assert_eq!(result.seconds_used, Some(2.5));
}
