//! When a disk is low, and which sessions are filling it.
//!
//! Asking a disk for its free space is cheap, and measuring what sessions have written is not. So
//! they are measured only each time that a quarter of the free space has gone. What counts is their
//! growth since the last time: a large build that has finished is not what fills a disk.

use std::collections::HashMap;
use std::time::Duration;

use crate::names::SessionId;

/// In bytes a second. It decides how soon a disk must be looked at again.
const FASTEST_WRITER: f64 = 2e9;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub size: u64,
    pub free: u64,
}

impl Space {
    /// How much to set aside, so that sessions can be sealed when the rest is taken.
    pub fn reserve(self) -> u64 {
        (self.size / 20).clamp(256 << 10, 64 << 20)
    }

    pub fn is_low(self) -> bool {
        self.free < (self.size / 10).min(2 << 30)
    }

    pub fn time_to_next_look(self) -> Duration {
        let quarter_gone = Duration::from_secs_f64(self.free as f64 / 4.0 / FASTEST_WRITER);
        quarter_gone.clamp(Duration::from_millis(25), Duration::from_secs(2))
    }
}

/// What is remembered of one disk from the last time that its sessions were measured.
#[derive(Debug, Default)]
pub struct Gauge {
    /// The most that has been free since.
    free: u64,
    written: HashMap<SessionId, u64>,
}

impl Gauge {
    /// Takes a reading, and says whether the sessions should be measured.
    pub fn has_dropped(&mut self, space: Space) -> bool {
        self.free = self.free.max(space.free);
        space.free < self.free - self.free / 4
    }

    /// Takes the bytes that each session has written in all. Returns the sessions to stop.
    pub fn blame(&mut self, space: Space, measured: &[(SessionId, u64)]) -> Vec<SessionId> {
        let lost = self.free.saturating_sub(space.free);
        let earlier = std::mem::take(&mut self.written);
        self.free = space.free;

        let mut growths = Vec::new();
        for &(id, written) in measured {
            let before = earlier.get(&id).copied().unwrap_or(0);
            self.written.insert(id, written);
            growths.push((id, written.saturating_sub(before)));
        }

        let together: u64 = growths.iter().map(|(_, growth)| growth).sum();
        let was_something_else = together <= lost / 2;
        if !space.is_low() || was_something_else {
            return Vec::new();
        }
        let largest = growths.iter().map(|(_, growth)| *growth).max().unwrap_or(0);
        growths.into_iter().filter(|(_, growth)| *growth > largest / 2).map(|(id, _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MB: u64 = 1 << 20;
    const SIZE: u64 = 100_000 * MB;
    const BUILDER: SessionId = SessionId::from_u128(1);
    const FILLER: SessionId = SessionId::from_u128(2);
    const NOBODY: [SessionId; 0] = [];

    /// A disk with two sessions, which is looked at after each write.
    struct Disk {
        gauge: Gauge,
        free: u64,
        written: HashMap<SessionId, u64>,
    }

    impl Disk {
        fn with_free(free: u64) -> Self {
            let mut disk = Self { gauge: Gauge::default(), free, written: HashMap::new() };
            disk.write(None, 0);
            disk
        }

        /// Returns the sessions to stop.
        fn write(&mut self, writer: Option<SessionId>, bytes: u64) -> Vec<SessionId> {
            let bytes = bytes.min(self.free);
            self.free -= bytes;
            if let Some(writer) = writer {
                *self.written.entry(writer).or_default() += bytes;
            }
            let space = Space { size: SIZE, free: self.free };
            if !self.gauge.has_dropped(space) {
                return Vec::new();
            }
            let measured =
                [BUILDER, FILLER].map(|id| (id, self.written.get(&id).copied().unwrap_or(0)));
            self.gauge.blame(space, &measured)
        }
    }

    #[test]
    fn a_session_that_takes_everything_at_once_is_named_alone() {
        let mut disk = Disk::with_free(30_000 * MB);
        assert_eq!(disk.write(Some(BUILDER), 20_000 * MB), NOBODY);
        assert_eq!(disk.write(Some(FILLER), u64::MAX), [FILLER]);
    }

    #[test]
    fn small_sessions_run_on_a_disk_that_was_low_before() {
        let mut disk = Disk::with_free(1000 * MB);
        assert_eq!(disk.write(Some(BUILDER), 200 * MB), NOBODY);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_filler_is_stopped_and_before_the_disk_is_full(
            left in 4_000..20_000_u64,
            built in 0..50_000_u64,
            step in 1..400_u64,
        ) {
            let mut disk = Disk::with_free((left + built) * MB);
            prop_assert_eq!(disk.write(Some(BUILDER), built * MB), NOBODY);
            let mut stopped = Vec::new();
            while stopped.is_empty() && disk.free > 0 {
                stopped = disk.write(Some(FILLER), step * MB);
            }
            prop_assert_eq!(stopped, [FILLER]);
            prop_assert!(disk.free > 1000 * MB);
        }

        #[test]
        fn nobody_is_stopped_for_what_another_program_writes(
            built in 0..50_000_u64,
            step in 1..4_000_u64,
        ) {
            let mut disk = Disk::with_free((10_000 + built) * MB);
            disk.write(Some(BUILDER), built * MB);
            while disk.free > 0 {
                prop_assert_eq!(disk.write(None, step * MB), NOBODY);
            }
        }
    }
}
