//! A job without processes. Its command prints a line each second, and other steps take a second.

use std::time::Duration;

use agentd_core::report::{Exit, Finished, Halt, Pace, Progress, Step};
use agentd_protocol::link::Job;
use tokio::time::Instant;

pub const OUTPUT: &[u8] = b"1\n2\n3\n";
pub const LAST_WORDS: &str = "the end of the output";

const LINE_BYTES: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Script {
    /// Its profile has only a command. The others have all three steps.
    #[default]
    Plain,
    Verified,
    FailsVerify,
    Parks,
    Blocked,
}

impl Script {
    pub const ALL: [Self; 5] =
        [Self::Plain, Self::Verified, Self::FailsVerify, Self::Parks, Self::Blocked];
}

pub struct SimulatedJob {
    script: Script,
    /// The one that runs or ran last comes first.
    steps: Vec<Step>,
    pace: Pace,
    used: Duration,
    used_by_step: Duration,
    printed_bytes: usize,
    /// The fields above are as of this moment.
    as_of: Instant,
    pub finished: Option<Finished>,
}

impl SimulatedJob {
    pub fn start(job: &Job, script: Script) -> Self {
        Self {
            script,
            steps: job.steps.iter().map(|(step, _)| *step).collect(),
            pace: Pace::Working,
            used: Duration::ZERO,
            used_by_step: Duration::ZERO,
            printed_bytes: 0,
            as_of: Instant::now(),
            finished: None,
        }
    }

    pub fn printed(&self) -> &'static [u8] {
        &OUTPUT[..self.printed_bytes]
    }

    pub fn progress(&self) -> Progress {
        Progress { pace: self.pace, used: self.used }
    }

    /// It rests whenever it may.
    pub fn allow_rest(&mut self, may_rest: bool) {
        self.catch_up();
        if !matches!(self.pace, Pace::Before(_)) {
            self.pace = if may_rest { Pace::Resting } else { Pace::Working };
        }
    }

    pub fn begin(&mut self, step: Step) {
        self.catch_up();
        if self.pace == Pace::Before(step) {
            self.steps.remove(0);
            self.pace = Pace::Working;
            self.used_by_step = Duration::ZERO;
        }
    }

    pub fn stop(&mut self) {
        self.catch_up();
        if self.finished.is_none() {
            self.finish(Exit::Signal(15), Some(Halt::Stop));
        }
    }

    /// Does what it would have done by now.
    pub fn catch_up(&mut self) {
        let passed = std::mem::replace(&mut self.as_of, Instant::now()).elapsed();
        if self.pace != Pace::Working || self.finished.is_some() {
            return;
        }

        let is_command = self.steps[0] == Step::Command;
        let seconds = if is_command { OUTPUT.len() / LINE_BYTES } else { 1 };
        let length = Duration::from_secs(seconds as u64);
        let worked = passed.min(length - self.used_by_step);
        self.used += worked;
        self.used_by_step += worked;

        if is_command {
            self.printed_bytes = self.used_by_step.as_secs() as usize * LINE_BYTES;
        }
        if self.used_by_step == length {
            self.end_step();
        }
    }

    fn end_step(&mut self) {
        match (self.script, &self.steps[..]) {
            (Script::Blocked, [Step::Command, ..]) => self.finish(Exit::Code(3), None),
            (Script::FailsVerify, [Step::Verify]) => self.finish(Exit::Code(1), None),
            (Script::Parks, [Step::Command, ..]) | (_, [_]) => self.finish(Exit::Code(0), None),
            (_, steps) => self.pace = Pace::Before(steps[1]),
        }
    }

    fn finish(&mut self, exit: Exit, halt: Option<Halt>) {
        let mut finished = Finished::new(self.steps[0], exit, halt);
        finished.is_parked = self.script == Script::Parks && halt.is_none();
        finished.used = Some(self.used);
        finished.output = finished.needs_output().then(|| LAST_WORDS.into());

        self.pace = Pace::Working;
        self.finished = Some(finished);
    }
}
