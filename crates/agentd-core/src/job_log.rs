//! What a record's events say of its job. A result is made from these, and not from a daemon's
//! memory, so that it is the same after any restart.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::lifecycle::Event;
use crate::outcome::{Ending, Outcome};
use crate::report::{Report, Step};
use crate::task::Wait;
use crate::text::{count, shorten};
use crate::units::Timestamp;

/// In any script, this fits into one message.
const MAX_QUESTION_CHARACTERS: usize = 4000;
const MAX_REASON_CHARACTERS: usize = 1000;
/// How much of a blocked command's output goes into its question.
const LAST_LINES: usize = 10;
const MAX_LINE_CHARACTERS: usize = 380;

/// An asker that goes this soon before its session ends has not given up, but was ended with that.
const LAST_MOMENTS: Duration = Duration::from_secs(15);

const UNNAMED_QUESTION: &str =
    "The session parked without saying what it waits for. Any answer wakes it.";

/// Lines of `events.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum JobEvent {
    /// The profile may have another `verify` by the time that the result is made.
    Preparing {
        verify: Option<Vec<String>>,
    },
    Started,
    /// It takes back `Started`.
    NotStarted,
    Resting {
        seconds_used: f64,
    },
    Working {
        seconds_used: f64,
    },
    /// Init's report.
    Finished {
        #[serde(with = "LoggedStep")]
        step: Step,
        seconds_used: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        output: Option<String>,
    },
    Sealing,
    /// These four are as the talk logs them.
    Park {
        awaits: Wait,
    },
    Question {
        id: Uuid,
        text: String,
    },
    QuestionWithdrawn {
        id: Uuid,
    },
    Message {
        answers: Option<Uuid>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Step", rename_all = "snake_case")]
enum LoggedStep {
    Precheck,
    Command,
    Verify,
}

impl JobEvent {
    /// What must be in the record before the phase that follows from `event` is stored.
    pub fn before(event: &Event) -> Option<Self> {
        match event {
            Event::NeverStarted | Event::Reported(Report::SetupFailed(_)) => Some(Self::NotStarted),
            Event::Reported(Report::Finished(job)) => Some(Self::Finished {
                step: job.step,
                seconds_used: job.used.map(|used| used.as_secs_f64()),
                output: job.output.clone(),
            }),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Logged {
    pub timestamp: Timestamp,
    #[serde(flatten)]
    pub event: JobEvent,
}

#[derive(Default)]
pub struct JobLog {
    seconds_used: f64,
    /// Set if the clock has run on from that reading.
    running_since: Option<Timestamp>,
    verify: Option<Vec<String>>,
    last_step: Option<Step>,
    output: Option<String>,
    park: Option<Wait>,
    unanswered: Vec<Unanswered>,
}

struct Unanswered {
    id: Uuid,
    text: String,
    withdrawn: Option<Timestamp>,
}

impl FromIterator<Logged> for JobLog {
    fn from_iter<Lines: IntoIterator<Item = Logged>>(lines: Lines) -> Self {
        let mut log = Self::default();
        for Logged { timestamp, event } in lines {
            log.add(timestamp, event);
        }
        log
    }
}

impl JobLog {
    fn add(&mut self, now: Timestamp, event: JobEvent) {
        let running_for = self.running_since.map_or(Duration::ZERO, |since| now.since(since));
        let estimate = self.seconds_used + running_for.as_secs_f64();

        (self.seconds_used, self.running_since) = match event {
            JobEvent::Preparing { verify } => return self.verify = verify,
            JobEvent::Started => (0.0, Some(now)),
            JobEvent::NotStarted => (0.0, None),
            JobEvent::Resting { seconds_used } => (seconds_used, None),
            JobEvent::Working { seconds_used } => (seconds_used, Some(now)),
            JobEvent::Finished { step, seconds_used, output } => {
                self.last_step = Some(step);
                self.output = output;
                (seconds_used.unwrap_or(estimate), None)
            }
            JobEvent::Sealing => {
                let is_recent = |time| now.since(time) < LAST_MOMENTS;
                self.unanswered.retain(|question| question.withdrawn.is_none_or(is_recent));
                (estimate, None)
            }
            JobEvent::Question { id, text } => {
                return self.unanswered.push(Unanswered { id, text, withdrawn: None });
            }
            JobEvent::QuestionWithdrawn { id } => {
                let asked = self.unanswered.iter_mut().filter(|question| question.id == id);
                return asked.for_each(|question| question.withdrawn = Some(now));
            }
            JobEvent::Message { answers } => {
                return self.unanswered.retain(|question| Some(question.id) != answers);
            }
            JobEvent::Park { awaits } => return self.park = Some(awaits),
        };
    }

    pub fn seconds_used(&self, timeout_seconds: f64) -> f64 {
        self.seconds_used.min(timeout_seconds)
    }

    pub fn verified_by(&self, outcome: Outcome) -> Option<&[String]> {
        let has_passed = outcome == Outcome::Success && self.last_step == Some(Step::Verify);
        self.verify.as_deref().filter(|_| has_passed)
    }

    pub fn verify_output(&self, outcome: Outcome) -> Option<&str> {
        let has_failed = outcome == Outcome::WorkFailed && self.last_step == Some(Step::Verify);
        self.output.as_deref().filter(|_| has_failed)
    }

    /// What the task waits for after `ending`. `answer` is the built-in agent's last word.
    pub fn awaits(&self, ending: &Ending, answer: Option<&str>) -> Option<Wait> {
        let question = match (ending.outcome, self.last_step) {
            (Outcome::Parked, _) if self.park.is_some() => return self.park.clone(),
            (Outcome::Parked, _) => UNNAMED_QUESTION.to_owned(),
            (Outcome::Blocked, Some(Step::Command)) => self.question(ending, answer),
            // As by a reboot, while it waited for the answer.
            (Outcome::Interrupted, _) => self.unanswered.last()?.text.clone(),
            _ => return None,
        };
        Some(Wait::Answer { question: shorten(question.trim(), MAX_QUESTION_CHARACTERS).into() })
    }

    fn question(&self, blocked: &Ending, answer: Option<&str>) -> String {
        let reason = blocked.reason.as_deref().unwrap_or_default();
        match answer {
            Some(answer) if answer.contains(reason.trim_end_matches('…')) => answer.to_owned(),
            Some(answer) => format!("{reason}\n\n{answer}"),
            None => match last_lines(self.output.as_deref().unwrap_or_default()) {
                lines if lines.is_empty() => format!("{reason}, and printed nothing"),
                lines => format!("{reason}: {lines}"),
            },
        }
    }

    /// Gives a parked ending the reason that the session named, and says if a park came to nothing.
    pub fn explain(&self, ending: &mut Ending) {
        let has_command_failed =
            self.last_step == Some(Step::Command) && ending.exit_code.is_some_and(|code| code != 0);
        let reason = ending.reason.as_deref().unwrap_or_default();
        let reason = match (ending.outcome, &self.park) {
            (Outcome::Parked, Some(Wait::Answer { question })) => {
                format!("it waits for an answer: {question}")
            }
            (Outcome::Parked, Some(Wait::Time { until })) => {
                format!("it waits until {}", until.utc().format("%F %T UTC"))
            }
            (Outcome::Parked, Some(Wait::Children { tasks } | Wait::Predecessors { tasks })) => {
                format!("it waits for {}", count(tasks.len(), "task"))
            }
            (Outcome::Parked, Some(Wait::Outage(outage))) => outage.cause.clone(),
            // That park was the daemon's.
            (_, Some(Wait::Outage(_))) => return,
            // The task asks all the same, with this reason.
            (Outcome::Blocked, Some(Wait::Answer { question })) if has_command_failed => {
                format!("{reason}, after asking \"{question}\"")
            }
            (_, Some(wait)) if has_command_failed => {
                let dropped = match wait {
                    Wait::Answer { question } => format!(", and did not ask: {question}"),
                    _ => String::new(),
                };
                format!("{reason}; it was not parked, which takes exit code 0{dropped}")
            }
            _ => return,
        };
        ending.reason = Some(shorten(&reason, MAX_REASON_CHARACTERS).into());
    }
}

fn last_lines(output: &str) -> String {
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(LAST_LINES)..];
    let shortened: Vec<_> = last.iter().map(|line| shorten(line, MAX_LINE_CHARACTERS)).collect();
    shortened.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::talk::TalkEvent;

    /// Each line with the second at which it was logged.
    fn log_of<const COUNT: usize>(lines: [(u64, Value); COUNT]) -> JobLog {
        let start = Timestamp::from(chrono::DateTime::UNIX_EPOCH);
        let read = |(second, mut line): (u64, Value)| {
            line["timestamp"] = json!(start.plus(Duration::from_secs(second)));
            serde_json::from_value::<Logged>(line).unwrap()
        };
        lines.into_iter().map(read).collect()
    }

    fn finished(step: &str, output: &str) -> JobLog {
        log_of([(0, json!({ "event": "finished", "step": step, "output": output }))])
    }

    fn asking(question: &str) -> Wait {
        Wait::Answer { question: question.into() }
    }

    #[test]
    fn the_time_used_is_inits_or_else_that_between_the_events() {
        let started = || (10, json!({ "event": "started", "commit": null }));
        let sealing = || (100, json!({ "event": "sealing" }));
        let resting = || (20, json!({ "event": "resting", "seconds_used": 9.0 }));
        let working = (95, json!({ "event": "working", "seconds_used": 9.0 }));
        let report = (30, json!({ "event": "finished", "step": "command", "seconds_used": 2.5 }));
        let not_started = (11, json!({ "event": "not_started" }));

        assert_eq!(log_of([started(), report, sealing()]).seconds_used(600.0), 2.5);
        assert_eq!(log_of([started(), sealing()]).seconds_used(600.0), 90.0);
        assert_eq!(log_of([started(), sealing()]).seconds_used(60.0), 60.0);
        assert_eq!(log_of([started(), resting(), sealing()]).seconds_used(600.0), 9.0);
        assert_eq!(log_of([started(), resting(), working, sealing()]).seconds_used(600.0), 14.0);
        assert_eq!(log_of([started(), not_started, sealing()]).seconds_used(600.0), 0.0);
        assert_eq!(log_of([sealing()]).seconds_used(600.0), 0.0);
    }

    #[test]
    fn a_parked_session_awaits_what_it_named_last() {
        let park = |question| (0, json!(TalkEvent::Park { awaits: asking(question) }));
        let log = log_of([park("First?"), park("Second?")]);
        let mut parked = Ending::because(Outcome::Parked, "parked");
        let mut failed = Ending::because(Outcome::WorkFailed, "failed");

        log.explain(&mut parked);
        log.explain(&mut failed);

        assert_eq!(log.awaits(&parked, None), Some(asking("Second?")));
        assert_eq!(parked.reason.as_deref(), Some("it waits for an answer: Second?"));
        assert_eq!(log.awaits(&failed, None), None);
        assert_eq!(failed.reason.as_deref(), Some("failed"));
        assert_eq!(log_of([]).awaits(&parked, None), Some(asking(UNNAMED_QUESTION)));
    }

    #[test]
    fn a_failure_after_a_park_says_what_was_not_asked() {
        let reason_after = |step| {
            let park = (0, json!(TalkEvent::Park { awaits: asking("Which?") }));
            let log = log_of([park, (1, json!({ "event": "finished", "step": step }))]);
            let failed = Ending::because(Outcome::WorkFailed, "failed");
            let mut ending = Ending { exit_code: Some(5), ..failed };
            log.explain(&mut ending);
            ending.reason.unwrap()
        };

        let dropped = "failed; it was not parked, which takes exit code 0, and did not ask: Which?";
        assert_eq!(reason_after("command"), dropped);
        assert_eq!(reason_after("verify"), "failed");
    }

    #[test]
    fn only_a_blocked_command_asks() {
        let blocked = Ending::because(Outcome::Blocked, "no key");
        let output = format!("first\n{}\n\nWhich?\n", ["x"; 9].join("\n"));
        let log = finished("command", &output);

        let with_lines = format!("no key: {}Which?", "x\n".repeat(9));
        assert_eq!(log.awaits(&blocked, None), Some(asking(&with_lines)));
        assert_eq!(log.awaits(&blocked, Some("I have no key")), Some(asking("I have no key")));
        assert_eq!(log.awaits(&blocked, Some("Which?")), Some(asking("no key\n\nWhich?")));
        assert_eq!(finished("precheck", "Which?").awaits(&blocked, None), None);
    }

    #[test]
    fn only_the_output_of_a_verify_that_decided_the_outcome_counts() {
        assert_eq!(finished("verify", "red").verify_output(Outcome::WorkFailed), Some("red"));
        assert_eq!(finished("verify", "red").verify_output(Outcome::BudgetExceeded), None);
        assert_eq!(finished("command", "red").verify_output(Outcome::WorkFailed), None);
    }
}
