//! A job whose clock stands is not overdue, and one that rests gives up its slot.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::outcome::Outcome;
use tokio::time::sleep;

use super::job::Script;
use super::run::{TIMEOUT, paused_runtime, queued_run, run_to_the_seal};
use super::world::{History, World};
use crate::live::{Live, SlotState};

const MOMENT: Duration = Duration::from_millis(10);

/// Runs a plain job, and `meanwhile` once that has worked for a second.
fn play(meanwhile: impl AsyncFnOnce(&Live)) -> Arc<World> {
    let world = World::new(queued_run(Script::Plain), Script::Plain, History::new());
    let acting = async {
        sleep(Duration::from_secs(1)).await;
        let live = world.state().live.clone().unwrap();
        meanwhile(&live).await;
    };

    paused_runtime().block_on(async { tokio::join!(run_to_the_seal(&world), acting) });
    world
}

fn slot(live: &Live) -> SlotState {
    *live.slot.state().borrow()
}

#[test]
fn a_rest_outlasts_the_timeout_and_costs_none_of_it() {
    let world = play(async |live| {
        let first = live.slot.begin_waiting();
        sleep(TIMEOUT * 3).await;
        assert_eq!(slot(live), SlotState::Released);

        drop(first);
        let _second = live.slot.begin_waiting();
        sleep(TIMEOUT * 3).await;
        assert_eq!(slot(live), SlotState::Released);
    });

    let result = world.state().ledger.summary.result.clone().unwrap();
    assert_eq!(result.ending.outcome, Outcome::Success);
    assert_eq!(result.seconds_used, Some(3.0));
}

#[test]
fn traffic_ends_a_rest_until_it_has_ceased() {
    play(async |live| {
        let _waiter = live.slot.begin_waiting();
        sleep(MOMENT).await;
        assert_eq!(slot(live), SlotState::Released);

        *live.last_traffic.lock().unwrap() += MOMENT;
        sleep(Duration::from_millis(500)).await;
        assert_eq!(slot(live), SlotState::Held);

        sleep(Duration::from_millis(500)).await;
        assert_eq!(slot(live), SlotState::Released);
    });
}

#[test]
fn a_boundary_may_outlast_the_timeout() {
    let world = World::new(queued_run(Script::Verified), Script::Verified, History::new());
    world.state().boundary_duration = TIMEOUT * 3;

    paused_runtime().block_on(run_to_the_seal(&world));

    let result = world.state().ledger.summary.result.clone().unwrap();
    assert_eq!(result.ending.outcome, Outcome::Success);
}
