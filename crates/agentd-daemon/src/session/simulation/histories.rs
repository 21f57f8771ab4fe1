//! What must hold, whatever goes wrong and whenever.

use std::sync::Arc;

use agentd_core::outcome::Outcome;
use agentd_core::summary::Masking;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::runtime::Runtime;

use super::init::{OUTPUT, WORK};
use super::ports::CLONE;
use super::run::{paused_runtime, queued_run, run_to_the_seal};
use super::world::{Fault, History, World};

const HISTORIES: u32 = 10_000;

fn play(runtime: &Runtime, history: &History) -> Arc<World> {
    let world = World::new(queued_run(), history.clone());
    runtime.block_on(run_to_the_seal(&world));
    world
}

fn check(world: &World, history: &History) {
    let state = world.state();
    let story = || format!("with {history:?} in {:?}", state.steps);
    let sealed = state.record.sealed.as_ref().expect("the ledger is sealed, and the record is not");
    let result = sealed.result.as_ref().expect("the seal has no result");

    assert_eq!(state.conclusions, 1, "the run must be sealed exactly once, {}", story());
    assert_eq!(state.ledger.summary, *sealed, "the ledger and the record differ, {}", story());
    assert!(state.commands_started <= 1, "the command ran twice, {}", story());
    assert!(state.container.is_none(), "the container was left, {}", story());

    if state.commands_started == 1 && !state.was_work_lost_with_it {
        assert_eq!(state.record.work, Some(format!("{CLONE}{WORK}")), "work was lost, {}", story());
    }
    if state.commands_started == 1 && result.masking == Masking::Complete {
        assert_eq!(state.record.masked.len(), 1, "the credential was not masked, {}", story());
    }

    assert!(OUTPUT.starts_with(&state.record.output), "the output is garbled, {}", story());
    match result.ending.outcome {
        Outcome::Success => assert_eq!(state.record.output, OUTPUT, "output was lost, {}", story()),
        Outcome::Cancelled => assert!(state.was_stopped, "nobody asked for a stop, {}", story()),
        Outcome::Interrupted => assert!(state.was_container_lost, "it was given up, {}", story()),
        Outcome::InfrastructureFailure => {
            let only_restarts = history.values().all(|fault| is_restart(*fault));
            assert!(!only_restarts, "a restart failed the run, {}", story());
            assert_eq!(state.commands_started, 0, "a failed set-up ran the command, {}", story());
        }
        other => panic!("the outcome is {other}, {}", story()),
    }
}

fn is_restart(fault: Fault) -> bool {
    matches!(fault, Fault::RestartBefore | Fault::RestartAfter)
}

fn steps_without_faults(runtime: &Runtime) -> usize {
    play(runtime, &History::new()).state().steps.len()
}

#[test]
fn without_faults_a_run_succeeds() {
    let world = play(&paused_runtime(), &History::new());

    check(&world, &History::new());
    let result = world.state().ledger.summary.result.clone().unwrap();
    assert_eq!(result.ending.outcome, Outcome::Success);
    assert_eq!(result.masking, Masking::Complete);
}

#[test]
fn a_run_outlives_any_one_fault_at_any_step() {
    let runtime = paused_runtime();
    for step in 0..steps_without_faults(&runtime) {
        for fault in Fault::ALL {
            let history = History::from([(step, fault)]);
            check(&play(&runtime, &history), &history);
        }
    }
}

#[test]
fn a_run_outlives_any_history_of_faults() {
    let runtime = paused_runtime();
    // Faults make a run longer.
    let steps = 0..2 * steps_without_faults(&runtime);
    let histories =
        prop::collection::btree_map(steps, prop::sample::select(&Fault::ALL[..]), 2..12);
    let config = Config {
        cases: HISTORIES,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };

    let outcome = TestRunner::new(config).run(&histories, |history| {
        check(&play(&runtime, &history), &history);
        Ok::<_, TestCaseError>(())
    });
    outcome.unwrap();
}
