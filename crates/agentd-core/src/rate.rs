//! A limit on how often something may happen.

use std::collections::VecDeque;
use std::time::Duration;

use crate::units::Timestamp;

#[derive(Default)]
pub struct LastMinute(VecDeque<Timestamp>);

impl LastMinute {
    /// Counts one more, unless there have been `most` already.
    pub fn admits(&mut self, most: usize, now: Timestamp) -> bool {
        self.0.retain(|time| *time <= now && now.since(*time) < Duration::from_secs(60));
        let has_room = self.0.len() < most;
        if has_room {
            self.0.push_back(now);
        }
        has_room
    }
}
