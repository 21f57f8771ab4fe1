//! How much of its `timeout` a job has used.
//!
//! A job that may rest is watched, and each stretch between two looks is judged once it is over. So
//! the clock never stands on trust: a stretch with work in it counts in full.

use std::time::{Duration, Instant};

/// A job is idle if it uses at most one part in this many of one core. A waiting agent's timers do.
const IDLE_SHARE: u32 = 20;

/// What one look at a job's processes shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// All that they have used so far.
    pub cpu: Duration,
    /// Whether one has printed since the last look, or wants a core or the disk now. CPU time alone
    /// would miss work that a limit or a crowded machine holds back.
    pub is_active: bool,
}

pub struct Clock {
    /// What was used before `since`.
    counted: Duration,
    since: Instant,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Running,
    Stopped,
    /// `cpu` is that of the last look.
    Watched {
        cpu: Duration,
        is_resting: bool,
    },
}

impl Clock {
    pub fn stopped(now: Instant) -> Self {
        Self { counted: Duration::ZERO, since: now, mode: Mode::Stopped }
    }

    /// A stretch that has not been judged yet is left out.
    pub fn used(&self, now: Instant) -> Duration {
        match self.mode {
            Mode::Running => self.counted + (now - self.since),
            Mode::Stopped | Mode::Watched { .. } => self.counted,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.mode == Mode::Stopped
    }

    pub fn is_resting(&self) -> bool {
        matches!(self.mode, Mode::Watched { is_resting: true, .. })
    }

    pub fn run(&mut self, now: Instant) {
        self.switch(Mode::Running, now);
    }

    pub fn stop(&mut self, now: Instant) {
        self.switch(Mode::Stopped, now);
    }

    /// The first look begins the watch. A stretch of rest counts only with its CPU time.
    pub fn look(&mut self, now: Instant, load: Load) {
        let Mode::Watched { cpu: before, .. } = self.mode else {
            return self.switch(Mode::Watched { cpu: load.cpu, is_resting: false }, now);
        };
        let stretch = now - self.since;

        // The sum falls when a process ends that nobody waits for, and what that did is unknown.
        let cpu = load.cpu.checked_sub(before).unwrap_or(stretch);
        let is_resting = !load.is_active && cpu <= stretch / IDLE_SHARE;

        self.counted += if is_resting { cpu } else { stretch };
        self.since = now;
        self.mode = Mode::Watched { cpu: load.cpu, is_resting };
    }

    /// Runs again. The job may have begun on its answer a moment ago, which must not make the whole
    /// last stretch of its rest count.
    pub fn end_watch(&mut self, now: Instant, load: Load) {
        if let Mode::Watched { cpu: before, is_resting: true } = self.mode {
            self.counted += load.cpu.saturating_sub(before).min(now - self.since);
        }
        self.run(now);
    }

    fn switch(&mut self, mode: Mode, now: Instant) {
        if !self.is_stopped() && !self.is_resting() {
            self.counted += now - self.since;
        }
        self.since = now;
        self.mode = mode;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn idle(cpu: u64) -> Load {
        Load { cpu: ms(cpu), is_active: false }
    }

    /// It has worked for a second, with 300 ms of CPU time.
    fn watched(start: Instant) -> Clock {
        let mut clock = Clock::stopped(start);
        clock.run(start);
        clock.look(start + ms(1000), idle(300));
        clock
    }

    #[test]
    fn a_rest_costs_only_its_cpu_time_to_its_very_end() {
        let start = Instant::now();
        let mut clock = watched(start);

        clock.look(start + ms(1500), idle(310));
        assert!(clock.is_resting());
        clock.look(start + ms(60_000), idle(310));
        clock.end_watch(start + ms(60_400), Load { cpu: ms(330), is_active: true });

        assert!(!clock.is_resting());
        assert_eq!(clock.used(start + ms(60_500)), ms(1000 + 10 + 20 + 100));
    }

    #[test]
    fn a_stretch_with_any_sign_of_work_counts_in_full() {
        let starved = Load { cpu: ms(300), is_active: true };
        for load in [idle(400), starved, idle(200)] {
            let start = Instant::now();
            let mut clock = watched(start);
            clock.look(start + ms(1500), idle(300));

            clock.look(start + ms(2000), load);

            assert!(!clock.is_resting(), "{load:?}");
            assert_eq!(clock.used(start + ms(2000)), ms(1500), "{load:?}");
        }
    }

    #[test]
    fn a_stopped_clock_keeps_its_reading() {
        let start = Instant::now();
        let mut clock = watched(start);

        clock.stop(start + ms(1200));
        clock.run(start + ms(9000));

        assert_eq!(clock.used(start + ms(9100)), ms(1300));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_way_of_waiting_hides_cpu_time_or_adds_any(
            stretches in prop::collection::vec((0..900u64, 0..=100u64, any::<bool>()), 0..40),
        ) {
            let start = Instant::now();
            let mut clock = Clock::stopped(start);
            clock.run(start);

            let (mut now, mut cpu) = (start, 0);
            for (length, percent, may_rest) in stretches {
                now += ms(length);
                cpu += length * percent.saturating_sub(50) / 50;
                if may_rest {
                    clock.look(now, idle(cpu));
                } else {
                    clock.end_watch(now, idle(cpu));
                }
                prop_assert!((ms(cpu)..=now - start).contains(&clock.used(now)));
            }
        }
    }
}
