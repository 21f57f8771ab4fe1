//! What init reports of a job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    Precheck,
    Command,
    Verify,
}

/// How a job ended, as init saw it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    SetupFailed(String),
    Finished {
        step: Step,
        exit: Exit,
        /// Why init ended the step, if it did not end by itself.
        halt: Option<Halt>,
        #[serde(default)]
        shortage: Option<Shortage>,
    },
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
