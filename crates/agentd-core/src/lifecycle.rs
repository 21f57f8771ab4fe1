//! The life of one session. Its task does what the phase calls for, and reports an event.
//!
//! ```text
//! Queued ──▶ Preparing ──▶ Running ──▶ Stopping, Halting
//!   │           │  ▲          │           │
//!   │           │  └──────────┤           │      init was never started: prepare again
//!   │ stop      │ stop,       │ report,   │
//!   │           │ failure     │ vanished  │
//!   └───────────┴──▶ Ended ◀──┴───────────┘
//!                      │ teardown, repeated until it succeeds
//!                    Sealed
//! ```
//!
//! The phase is stored before anything is done about it, so a new daemon carries on from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::outcome::{Ending, Outcome};
use crate::report::{Exit, Finished, Halt, Report, Shortage, Step};
use crate::units::show_size;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Queued,
    Preparing,
    Running,
    Stopping,
    /// Stopping, because agentd has decided on this ending.
    Halting(Ending),
    Ended(Ending),
    Sealed,
}

#[derive(Clone, Debug)]
pub enum Event {
    Admitted,
    /// The container and the checkout are ready, and init has the job but has not started it.
    Prepared,
    SetupFailed(String),
    /// Init says that it has no job.
    NeverStarted,
    StopRequested,
    /// The budget is spent, an outage is in the way, or the session has been idle for too long.
    Halted(Ending),
    Reported(Report),
    /// Init has said nothing long after its deadline, or after a stop.
    Overdue,
    Vanished(String),
    SealWritten,
}

/// A phase as clients see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Queued,
    Preparing,
    Running,
    Stopping,
    Sealing,
    Sealed,
}

const STOPPED: &str = "stopped by the operator";

impl Phase {
    pub fn after(self, event: Event) -> Self {
        let ended = |outcome, reason: &str| Self::Ended(Ending::because(outcome, reason));
        match (self, event) {
            (Self::Queued, Event::Admitted) | (Self::Running, Event::NeverStarted) => {
                Self::Preparing
            }
            (Self::Preparing, Event::Prepared) => Self::Running,
            (Self::Preparing, Event::SetupFailed(cause)) => {
                ended(Outcome::InfrastructureFailure, &cause)
            }
            (Self::Preparing, Event::Halted(ending)) => Self::Ended(ending),
            (Self::Queued | Self::Preparing, Event::StopRequested)
            | (Self::Stopping, Event::NeverStarted) => {
                ended(Outcome::Cancelled, &format!("{STOPPED} before it started"))
            }
            (Self::Running, Event::StopRequested) => Self::Stopping,
            // The stop came too late for the command, but the task must not go on.
            (Self::Stopping, Event::Reported(Report::Finished(job))) if job.is_parked => {
                ended(Outcome::Cancelled, STOPPED)
            }
            (Self::Running | Self::Stopping, Event::Reported(report)) => Self::Ended(report.into()),
            (Self::Running, Event::Overdue) => {
                ended(Outcome::TimedOut, "the container did not answer after its deadline")
            }
            (Self::Running, Event::Vanished(cause)) => ended(Outcome::Interrupted, &cause),
            (Self::Stopping, Event::Overdue | Event::Vanished(_)) => {
                ended(Outcome::Cancelled, STOPPED)
            }
            (Self::Running, Event::Halted(ending)) => Self::Halting(ending),
            // However the agent then exits, the halt is why.
            (Self::Halting(ending), Event::Reported(report)) => {
                Self::Ended(Ending { exit_code: Ending::from(report).exit_code, ..ending })
            }
            (Self::Halting(ending), Event::Overdue | Event::Vanished(_) | Event::NeverStarted) => {
                Self::Ended(ending)
            }
            (Self::Ended(_), Event::SealWritten) => Self::Sealed,
            (unchanged, _) => unchanged,
        }
    }

    pub fn state(&self) -> State {
        match self {
            Self::Queued => State::Queued,
            Self::Preparing => State::Preparing,
            Self::Running => State::Running,
            Self::Stopping | Self::Halting(_) => State::Stopping,
            Self::Ended(_) => State::Sealing,
            Self::Sealed => State::Sealed,
        }
    }
}

impl From<Report> for Ending {
    fn from(report: Report) -> Self {
        let Finished { step, exit, halt, shortage, is_parked, .. } = match report {
            Report::SetupFailed(cause) => {
                return Self::because(Outcome::InfrastructureFailure, cause);
            }
            Report::Finished(finished) => finished,
        };
        let (code, what_happened) = match exit {
            Exit::Code(code) => (code, format!("exited with code {code}")),
            Exit::Signal(signal) => (128 | signal, format!("was killed by signal {signal}")),
            Exit::NotStarted { code, cause } => (code, format!("could not start: {cause}")),
        };
        let (outcome, reason) = match (halt, step) {
            (Some(Halt::Deadline(timeout)), _) => {
                let timeout = humantime::format_duration(timeout);
                (Outcome::TimedOut, format!("the {step} step was still running after {timeout}"))
            }
            (Some(Halt::Stop), _) => (Outcome::Cancelled, STOPPED.into()),
            (Some(Halt::Engine), _) => {
                (Outcome::Interrupted, "the container was stopped from outside agentd".into())
            }
            (None, _) if is_parked => (Outcome::Parked, "the command parked the session".into()),
            (None, Step::Verify) if code != 0 => {
                (Outcome::WorkFailed, format!("verify {what_happened}"))
            }
            (None, _) => (Outcome::of_exit_code(code), format!("the {step} {what_happened}")),
        };
        let reason = match shortage {
            Some(shortage) if outcome.is_failure() => format!("{reason}; {}", explain(shortage)),
            _ => reason,
        };
        let reason = (outcome != Outcome::Success).then_some(reason);
        Self { outcome, exit_code: Some(code), reason }
    }
}

fn explain(shortage: Shortage) -> String {
    match shortage {
        Shortage::MemoryLimit(bytes) => format!(
            "a process was killed at the memory limit of {}, so raise limits.memory",
            show_size(bytes)
        ),
        Shortage::MachineMemory => {
            "a process was killed because the machine ran out of memory, so \
                                    set limits.memory or lower max_sessions"
                .into()
        }
        Shortage::ProcessLimit(most) => format!(
            "a process could not start at the limit of {most} processes and threads, so raise \
             limits.pids"
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    fn finished(step: Step, code: u8, halt: Option<Halt>) -> Report {
        Report::Finished(Finished::new(step, Exit::Code(code), halt))
    }

    #[test]
    fn a_shortage_explains_a_failure_and_spoils_no_success() {
        let reason = |code| {
            let mut job = Finished::new(Step::Command, Exit::Code(code), None);
            job.shortage = Some(Shortage::MemoryLimit(64 << 20));
            Ending::from(Report::Finished(job)).reason
        };
        let expected = "the command exited with code 137; a process was killed at the memory \
                        limit of 64.0 MiB, so raise limits.memory";
        assert_eq!(reason(137).as_deref(), Some(expected));
        assert_eq!(reason(0), None);
    }

    #[test]
    fn the_report_of_an_init_that_knows_no_shortages_is_read() {
        let json = r#"{"Finished":{"step":"Command","exit":{"Code":0},"halt":null}}"#;
        assert_eq!(serde_json::from_str::<Report>(json).unwrap(), finished(Step::Command, 0, None));
    }

    #[test]
    fn the_step_and_the_halt_decide_the_outcome() {
        let deadline = Some(Halt::Deadline(Duration::from_secs(2)));
        for (report, outcome) in [
            (finished(Step::Precheck, 4, None), Outcome::NothingReady),
            (finished(Step::Command, 124, None), Outcome::GenericFailure),
            (finished(Step::Command, 0, deadline), Outcome::TimedOut),
            (finished(Step::Command, 0, Some(Halt::Stop)), Outcome::Cancelled),
            (finished(Step::Verify, 3, None), Outcome::WorkFailed),
            (finished(Step::Verify, 0, None), Outcome::Success),
            (Report::SetupFailed("no home".into()), Outcome::InfrastructureFailure),
        ] {
            let ending = Ending::from(report);
            assert_eq!(ending.outcome, outcome);
            assert_eq!(ending.reason.is_none(), outcome == Outcome::Success);
        }
    }

    #[test]
    fn a_command_that_parks_is_parked_unless_a_stop_was_asked_for() {
        let job = Finished { is_parked: true, ..Finished::new(Step::Command, Exit::Code(0), None) };
        let outcome =
            |phase: Phase| match phase.after(Event::Reported(Report::Finished(job.clone()))) {
                Phase::Ended(ending) => ending.outcome,
                other => panic!("it is {other:?}"),
            };

        assert_eq!(outcome(Phase::Running), Outcome::Parked);
        assert_eq!(outcome(Phase::Stopping), Outcome::Cancelled);
    }

    /// An event, or `None` for a restart of the daemon.
    fn happenings() -> impl Strategy<Value = Option<Event>> {
        prop::option::weighted(
            0.8,
            prop::sample::select(vec![
                Event::Admitted,
                Event::Prepared,
                Event::SetupFailed("no image".into()),
                Event::NeverStarted,
                Event::StopRequested,
                Event::Reported(finished(Step::Command, 0, None)),
                Event::Reported(finished(Step::Command, 143, Some(Halt::Stop))),
                Event::Reported(finished(Step::Command, 143, Some(Halt::Deadline(Duration::ZERO)))),
                Event::Overdue,
                Event::Vanished("gone".into()),
                Event::Halted(Ending::because(Outcome::BudgetExceeded, "spent")),
                Event::SealWritten,
            ]),
        )
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_order_ends_once_and_seals_once(order in prop::collection::vec(happenings(), 0..24)) {
            // Whatever came before, a stop, a silent init and a teardown finish a session.
            let finish = [Event::StopRequested, Event::Overdue, Event::SealWritten].map(Some);
            let (mut phase, mut endings, mut seals, mut stopped) = (Phase::Queued, 0, 0, false);
            for happening in order.into_iter().chain(finish) {
                stopped |= matches!(happening, Some(Event::StopRequested));
                let next = match happening {
                    Some(event) => phase.clone().after(event),
                    None => serde_json::from_value(serde_json::to_value(&phase).unwrap()).unwrap(),
                };
                if next != phase {
                    prop_assert!(phase != Phase::Sealed);
                    prop_assert!(!stopped || !matches!(next, Phase::Preparing | Phase::Running));
                    endings += usize::from(matches!(next, Phase::Ended(_)));
                    seals += usize::from(next == Phase::Sealed);
                }
                phase = next;
            }
            prop_assert_eq!((endings, seals), (1, 1));
        }
    }
}
