//! A session that an earlier release began runs on.

use agentd_core::lifecycle::Phase;
use agentd_core::outcome::Outcome;
use agentd_core::summary::Masking;

use super::run::{paused_runtime, queued_run, run_to_the_seal};
use super::world::{Container, History, World};

/// What the init and the daemon of 0.1.0 said to each other when that daemon adopted a session.
const FROM_INIT: &[u8] =
    include_bytes!("../../../../agentd/tests/fixtures/link-1/from-init.frames");
const TO_INIT: &[u8] = include_bytes!("../../../../agentd/tests/fixtures/link-1/to-init.frames");

#[test]
fn a_session_that_0_1_0_began_is_adopted_and_sealed() {
    let mut running = queued_run();
    running.phase = Phase::Running;
    running.summary.image_digest = Some("digest".into());
    let world = World::new(running, History::new());
    let container = Container { recording: Some(FROM_INIT), ..Container::default() };
    world.state().container = Some(container);

    paused_runtime().block_on(run_to_the_seal(&world));

    let state = world.state();
    let result = state.ledger.summary.result.as_ref().unwrap();
    assert_eq!(result.ending.outcome, Outcome::WorkFailed);
    assert_eq!(result.ending.exit_code, Some(5));
    assert_eq!(state.record.output, b"out [masked:KEY]\nerr\n");
    assert_eq!(result.masking, Masking::Complete);
    assert_eq!(state.record.masked[0].value.expose(), "not-a-real-key");

    assert!(!state.heard_by_init.is_empty());
    assert!(TO_INIT.starts_with(&state.heard_by_init), "0.1.0 said it in other words");
}
