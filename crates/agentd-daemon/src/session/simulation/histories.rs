//! What must hold, whatever goes wrong and whenever.

use std::sync::Arc;

use agentd_core::job_log::{JobEvent, Logged};
use agentd_core::outcome::Outcome;
use agentd_core::report::Step;
use agentd_core::summary::{Masking, SessionResult};
use agentd_core::task::Wait;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::runtime::Runtime;

use super::init::WORK;
use super::job::{LAST_WORDS, OUTPUT, Script};
use super::ports::CLONE;
use super::run::{paused_runtime, queued_run, run_to_the_seal};
use super::world::{Fault, History, World};
use crate::clock::now;

const HISTORIES: u32 = 10_000;

fn asking(question: &str) -> Wait {
    Wait::Answer { question: question.into() }
}

fn play(runtime: &Runtime, script: Script, history: &History) -> Arc<World> {
    let world = World::new(queued_run(script), script, history.clone());
    // It counts only if the session ends as parked.
    let park = JobEvent::Park { awaits: asking("May I?") };
    world.state().record.events.push(Logged { timestamp: now(), event: park });

    runtime.block_on(run_to_the_seal(&world));
    world
}

/// The part of a result that a job decides.
#[derive(Debug, PartialEq)]
struct Verdict {
    outcome: Outcome,
    awaits: Option<Wait>,
    verify_output: Option<String>,
    seconds_used: Option<f64>,
}

impl Verdict {
    fn of(result: &SessionResult) -> Self {
        let SessionResult { ending, awaits, verify_output, seconds_used, .. } = result.clone();
        Self { outcome: ending.outcome, awaits, verify_output, seconds_used }
    }

    fn expected(script: Script) -> Self {
        let blocked =
            format!("the command exited with code 3, after asking \"May I?\": {LAST_WORDS}");
        let (outcome, awaits, seconds) = match script {
            Script::Plain => (Outcome::Success, None, 3.0),
            Script::Verified => (Outcome::Success, None, 5.0),
            Script::FailsVerify => (Outcome::WorkFailed, None, 5.0),
            Script::Parks => (Outcome::Parked, Some(asking("May I?")), 4.0),
            Script::Blocked => (Outcome::Blocked, Some(asking(&blocked)), 4.0),
        };
        let verify_output = (script == Script::FailsVerify).then(|| LAST_WORDS.into());
        Self { outcome, awaits, verify_output, seconds_used: Some(seconds) }
    }
}

fn check(world: &World, history: &History) {
    let state = world.state();
    let story = || format!("{:?} with {history:?} in {:?}", state.script, state.steps);
    let sealed = state.record.sealed.as_ref().expect("the ledger is sealed, and the record is not");
    let result = sealed.result.as_ref().expect("the seal has no result");

    assert_eq!(state.conclusions, 1, "the run must be sealed exactly once, {}", story());
    assert_eq!(state.ledger.summary, *sealed, "the ledger and the record differ, {}", story());
    assert!(state.jobs_started <= 1, "the command ran twice, {}", story());
    assert!(state.container.is_none(), "the container was left, {}", story());

    if state.jobs_started == 1 && !state.was_work_lost_with_it {
        assert_eq!(state.record.work, Some(format!("{CLONE}{WORK}")), "work was lost, {}", story());
    }
    if state.jobs_started == 1 && result.masking == Masking::Complete {
        assert_eq!(state.record.masked.len(), 1, "the credential was not masked, {}", story());
    }

    assert!(OUTPUT.starts_with(&state.record.output), "the output is garbled, {}", story());
    let (verdict, expected) = (Verdict::of(result), Verdict::expected(state.script));
    if verdict.outcome == expected.outcome {
        assert_eq!(verdict, expected, "{}", story());
        return assert_eq!(state.record.output, OUTPUT, "output was lost, {}", story());
    }

    assert_eq!(verdict.awaits, None, "{}", story());
    assert_eq!(verdict.verify_output, None, "{}", story());
    match verdict.outcome {
        Outcome::Cancelled => assert!(state.was_stopped, "nobody asked for a stop, {}", story()),
        Outcome::Interrupted => assert!(state.was_container_lost, "it was given up, {}", story()),
        Outcome::InfrastructureFailure => {
            let only_restarts = history.values().all(|fault| is_restart(*fault));
            assert!(!only_restarts, "a restart failed the run, {}", story());
            assert_eq!(state.jobs_started, 0, "a failed set-up ran the command, {}", story());
        }
        other => panic!("the outcome is {other}, {}", story()),
    }
}

fn is_restart(fault: Fault) -> bool {
    matches!(fault, Fault::RestartBefore | Fault::RestartAfter)
}

fn steps_without_faults(runtime: &Runtime, script: Script) -> usize {
    play(runtime, script, &History::new()).state().steps.len()
}

#[test]
fn without_faults_a_run_ends_as_its_job_does() {
    for script in Script::ALL {
        let world = play(&paused_runtime(), script, &History::new());

        check(&world, &History::new());
        let result = world.state().ledger.summary.result.clone().unwrap();
        assert_eq!(Verdict::of(&result), Verdict::expected(script));
        assert_eq!(result.masking, Masking::Complete);
    }
}

#[test]
fn a_run_outlives_any_one_fault_at_any_step() {
    let runtime = paused_runtime();
    for script in Script::ALL {
        for step in 0..steps_without_faults(&runtime, script) {
            for fault in Fault::ALL {
                let history = History::from([(step, fault)]);
                check(&play(&runtime, script, &history), &history);
            }
        }
    }
}

#[test]
fn a_stop_at_a_boundary_keeps_the_next_step_from_beginning() {
    let runtime = paused_runtime();
    let steps = play(&runtime, Script::Verified, &History::new()).state().steps.clone();
    let before_verify = steps.iter().rposition(|name| *name == "reach a boundary").unwrap();

    let world = play(&runtime, Script::Verified, &History::from([(before_verify, Fault::Stop)]));

    let state = world.state();
    assert_eq!(state.steps_begun, [Step::Command]);
    assert_eq!(state.ledger.summary.result.as_ref().unwrap().ending.outcome, Outcome::Cancelled);
}

#[test]
fn a_run_outlives_any_history_of_faults() {
    let runtime = paused_runtime();
    // Faults make a run longer.
    let steps = 0..2 * steps_without_faults(&runtime, Script::Verified);
    let histories =
        prop::collection::btree_map(steps, prop::sample::select(&Fault::ALL[..]), 2..16);
    let cases = (prop::sample::select(&Script::ALL[..]), histories);
    let config = Config {
        cases: HISTORIES,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };

    let outcome = TestRunner::new(config).run(&cases, |(script, history)| {
        check(&play(&runtime, script, &history), &history);
        Ok::<_, TestCaseError>(())
    });
    outcome.unwrap();
}
