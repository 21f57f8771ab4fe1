//! What init reports of a job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::outcome::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    Precheck,
    Command,
    Verify,
}

/// How a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub pace: Pace,
    /// Of the `timeout`.
    pub used: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pace {
    Working,
    /// It only waits for an answer or for children, and its clock stands.
    Resting,
    /// This step begins when the daemon says so. The clock stands until then.
    Before(Step),
}

/// How a job ended, as init saw it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    SetupFailed(String),
    Finished(Finished),
}

/// The init of 0.1.0 sends only the first three fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    /// The last one that began.
    pub step: Step,
    pub exit: Exit,
    /// Why init ended the job, if it did not end by itself.
    pub halt: Option<Halt>,
    pub shortage: Option<Shortage>,
    #[serde(default)]
    pub is_parked: bool,
    /// Of the `timeout`.
    pub used: Option<Duration>,
    /// The end of what the step printed, if [that is needed](Self::needs_output).
    pub output: Option<String>,
}

impl Finished {
    pub fn new(step: Step, exit: Exit, halt: Option<Halt>) -> Self {
        Self { step, exit, halt, shortage: None, is_parked: false, used: None, output: None }
    }

    /// Whether someone must act on what the step printed: the agent if `verify` has failed, or the
    /// operator if the command is blocked.
    pub fn needs_output(&self) -> bool {
        match (self.halt, self.step, &self.exit) {
            (None, Step::Verify, Exit::Code(code)) => *code != 0,
            (None, Step::Verify, Exit::Signal(_)) => true,
            (None, Step::Command, Exit::Code(code)) => {
                Outcome::of_exit_code(*code) == Outcome::Blocked
            }
            _ => false,
        }
    }
}

/// What the kernel refused the session during its last step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shortage {
    /// In bytes.
    MemoryLimit(u64),
    MachineMemory,
    ProcessLimit(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(u8),
    /// The program did not start. The code is the one that a shell would give.
    NotStarted {
        code: u8,
        cause: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Halt {
    Deadline(Duration),
    Stop,
    /// The container was signalled from outside, as at a shutdown.
    Engine,
}
