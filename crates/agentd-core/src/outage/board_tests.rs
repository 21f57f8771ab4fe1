//! Outages from their first sighting to their end, on a clock of seconds.

use std::time::Duration;

use proptest::prelude::*;

use super::{Board, Obstacle, Outage, Run, Sighting};
use crate::names::{ProfileName, SessionId};
use crate::outcome::{Ending, Outcome};
use crate::units::Timestamp;

const DAY: u64 = 86_400;

fn at(second: u64) -> Timestamp {
    Timestamp::from(chrono::DateTime::UNIX_EPOCH).plus(Duration::from_secs(second))
}

fn quota() -> Obstacle {
    Obstacle::Quota("KEY".into())
}

fn id(run: u128) -> SessionId {
    SessionId::from_u128(run)
}

/// By a run that has been queued from the start.
fn sighting(run: u128, second: u64, until: Option<u64>) -> Sighting {
    Sighting {
        outage: Outage { obstacle: quota(), cause: "spent".into(), until: until.map(at) },
        session_id: id(run),
        profile: "dev".parse().unwrap(),
        seen: at(second),
        waiting_since: at(0),
        is_repeat: false,
    }
}

fn out_since_0(until: Option<u64>) -> Board {
    let mut board = Board::default();
    board.sight(&sighting(0, 0, until), at(0));
    board
}

fn with_run<T>(
    number: u128,
    profile: &str,
    is_attended: bool,
    ask: impl FnOnce(Run<'_>) -> T,
) -> T {
    let profile: ProfileName = profile.parse().unwrap();
    let needs = |obstacle: &Obstacle| *obstacle == quota();
    ask(Run { id: id(number), profile: &profile, is_attended, needs: &needs })
}

/// Which of the runs 1 to 5 start.
fn admitted(board: &mut Board, second: u64) -> Vec<u128> {
    board.advance(at(second));
    let mut admits = |number| with_run(number, "dev", false, |run| board.admit(run, at(second)));
    (1..=5).filter(|number| admits(*number)).collect()
}

fn failure(board: &Board, is_attended: bool) -> Option<Ending> {
    with_run(1, "dev", is_attended, |run| board.failure(run))
}

fn take_notice(board: &mut Board) -> bool {
    board.ongoing.iter_mut().any(|ongoing| ongoing.untold.take().is_some())
}

#[test]
fn a_known_reset_is_waited_for_however_long_and_releases_all() {
    let mut board = out_since_0(Some(3 * DAY));
    assert_eq!(board.next_change(at(0)), Some(at(3 * DAY)));
    assert!(admitted(&mut board, 3 * DAY - 1).is_empty());
    assert_eq!(failure(&board, false), None);

    assert_eq!(admitted(&mut board, 3 * DAY), [1, 2, 3, 4, 5]);
    assert_eq!(board.next_change(at(3 * DAY)), None);
}

#[test]
fn probes_go_one_at_a_time_with_growing_pauses_and_after_a_day_the_runs_fail() {
    let mut board = out_since_0(None);
    let (mut second, mut pauses, mut notices) = (0, Vec::new(), 0);
    let ending = loop {
        notices += u32::from(take_notice(&mut board));
        assert_eq!(failure(&board, false), None);
        assert!(admitted(&mut board, second).is_empty());

        let pause = board.next_change(at(second)).unwrap().since(at(second)).as_secs_f64().ceil();
        pauses.push(pause as u64);
        second += pause as u64;
        assert_eq!(admitted(&mut board, second), [1]);

        let ending = board.sight(&sighting(1, second, None), at(second));
        if ending.outcome != Outcome::Parked {
            break ending;
        }
    };

    assert!(pauses.is_sorted());
    assert_eq!((pauses[0], pauses[pauses.len() - 1]), (2, 1800));
    assert!(pauses.len() < 100, "a task that wakes 100 times asks the operator");
    assert!((DAY..DAY + 1800).contains(&second));
    assert_eq!(notices, 1);

    assert!(ending.reason.as_ref().unwrap().contains("a day: spent"));
    assert_eq!(failure(&board, false), Some(ending));
    assert!(board.forget_given_up(at(second)));
    assert_eq!(admitted(&mut board, second).len(), 5);
}

#[test]
fn only_a_request_from_after_the_last_sighting_ends_an_outage() {
    let mut board = out_since_0(None);
    board.sight(&sighting(9, 1, None), at(1));

    assert!(!board.note_success(&quota(), at(0), at(2)));
    assert_eq!(admitted(&mut board, 2), [1]);
    assert!(board.note_success(&quota(), at(3), at(4)));
    assert_eq!(admitted(&mut board, 4).len(), 5);

    board.sight(&sighting(8, 1, Some(DAY)), at(5));
    assert!(board.ongoing.is_empty(), "a late report of the outage that has ended");
}

#[test]
fn a_probe_that_shows_nothing_makes_way_for_the_next() {
    let mut board = out_since_0(None);
    assert_eq!(admitted(&mut board, 2), [1]);
    assert!(!board.release_probe(id(2)));
    assert!(admitted(&mut board, 3).is_empty());

    assert!(board.release_probe(id(1)));
    assert_eq!(admitted(&mut board, 3), [1]);
    assert_eq!(board.next_change(at(3)), Some(at(1803)));
    assert_eq!(admitted(&mut board, 1803), [1]);
}

#[test]
fn a_probe_can_be_asked_for_before_the_reset() {
    let mut board = out_since_0(Some(DAY));
    board.probe_now(|_| true, at(5));
    assert_eq!(admitted(&mut board, 5), [1]);

    board.sight(&sighting(1, 6, Some(DAY)), at(6));
    assert_eq!(board.next_change(at(6)), Some(at(DAY)));
}

#[test]
fn an_attended_run_goes_through_unless_the_reset_is_known() {
    let admits = |board: &mut Board| with_run(1, "dev", true, |run| board.admit(run, at(0)));

    let mut unknown = out_since_0(None);
    assert!(admits(&mut unknown));
    assert_eq!(failure(&unknown, true), None);

    let mut known = out_since_0(Some(60));
    assert!(!admits(&mut known));
    assert!(failure(&known, true).unwrap().reason.unwrap().contains("--detach"));
}

#[test]
fn a_profile_that_has_not_met_an_old_outage_may_try_at_once() {
    let mut board = out_since_0(None);
    board.sight(&sighting(1, 4000, None), at(4000));
    let admits = |board: &mut Board| with_run(7, "other", false, |run| board.admit(run, at(4001)));

    assert!(admitted(&mut board, 4001).is_empty());
    assert!(admits(&mut board));
    let own = Sighting { profile: "other".parse().unwrap(), ..sighting(7, 4001, None) };
    board.sight(&own, at(4001));
    assert!(!admits(&mut board));
}

#[test]
fn an_outage_that_nothing_waited_for_does_not_count_towards_the_day() {
    let mut board = out_since_0(None);
    assert!(take_notice(&mut board));

    let later = Sighting { waiting_since: at(2 * DAY), ..sighting(1, 2 * DAY, None) };
    assert_eq!(board.sight(&later, at(2 * DAY)).outcome, Outcome::Parked);
    assert!(take_notice(&mut board));
}

#[test]
fn a_task_that_was_released_in_vain_is_no_news_but_another_is() {
    let mut board = out_since_0(Some(10));
    assert!(take_notice(&mut board));
    board.advance(at(10));

    board.sight(&Sighting { is_repeat: true, ..sighting(1, 11, None) }, at(11));
    assert!(!take_notice(&mut board));
    board.sight(&sighting(2, 12, None), at(12));
    assert!(take_notice(&mut board));
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// Runs that wait are never left without a time at which they are asked about again.
    #[test]
    fn whatever_happens_a_run_starts_or_fails_or_has_a_timer(
        steps in prop::collection::vec((0u8..6, 0u128..6, 0u64..20_000), 0..40),
    ) {
        let (mut board, mut second) = (Board::default(), 0);
        for (step, run, seconds) in steps {
            second += seconds;
            let now = at(second);
            match step {
                0 => drop(board.sight(&sighting(run, second, None), now)),
                1 => drop(board.sight(&sighting(run, second, Some(second + seconds)), now)),
                2 => drop(board.note_success(&quota(), at(second - seconds), now)),
                3 => drop(board.release_probe(id(run))),
                4 => board.probe_now(|_| true, now),
                _ => {}
            }
            board.forget_given_up(now);

            let started = admitted(&mut board, second).len();
            if board.ongoing.is_empty() {
                prop_assert_eq!(started, 5);
            } else {
                prop_assert!(started <= 1 && board.ongoing.len() == 1);
                prop_assert!(board.next_change(now).is_some());
            }
        }
    }
}
