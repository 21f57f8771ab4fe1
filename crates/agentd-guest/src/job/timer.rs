//! Keeps the job's deadline, and looks at its processes while it may rest.

use std::ops::Range;
use std::time::{Duration, Instant};

use agentd_core::clock::{Clock, Load};

use super::load;

/// Between two looks. It varies, so that no work can be timed to fall between them.
const STRETCH_MILLIS: Range<u64> = 500..900;

pub struct Timer {
    timeout: Duration,
    clock: Clock,
    may_rest: bool,
    /// Set while the job is watched.
    next_look: Option<Instant>,
    has_printed: bool,
}

impl Timer {
    pub fn stopped(timeout: Duration) -> Self {
        let clock = Clock::stopped(Instant::now());
        Self { timeout, clock, may_rest: false, next_look: None, has_printed: false }
    }

    pub fn used(&self) -> Duration {
        self.clock.used(Instant::now())
    }

    pub fn is_resting(&self) -> bool {
        self.clock.is_resting()
    }

    pub fn is_up(&self) -> bool {
        self.used() >= self.timeout
    }

    /// When there is something to do.
    pub fn alarm(&self) -> Option<Instant> {
        if self.clock.is_stopped() {
            return None;
        }
        let deadline = Instant::now() + self.timeout.saturating_sub(self.used());
        Some(self.next_look.unwrap_or(deadline))
    }

    pub fn run(&mut self) {
        self.clock.run(Instant::now());
        if self.may_rest {
            self.look();
        }
    }

    pub fn stop(&mut self) {
        self.clock.stop(Instant::now());
        self.next_look = None;
    }

    /// Either way, the job is at work until it has been seen to be idle.
    pub fn allow_rest(&mut self, may_rest: bool) {
        self.may_rest = may_rest;
        if self.next_look.take().is_some() {
            self.clock.end_watch(Instant::now(), load::measure());
        }
        if !self.clock.is_stopped() {
            self.run();
        }
    }

    pub fn note_output(&mut self) {
        self.has_printed = true;
    }

    pub fn look_if_due(&mut self) {
        if self.next_look.is_some_and(|due| due <= Instant::now()) {
            self.look();
        }
    }

    fn look(&mut self) {
        let Load { cpu, is_active } = load::measure();
        let has_printed = std::mem::take(&mut self.has_printed);
        self.clock.look(Instant::now(), Load { cpu, is_active: is_active || has_printed });

        let stretch = Duration::from_millis(fastrand::u64(STRETCH_MILLIS));
        self.next_look = Some(Instant::now() + stretch);
    }
}
