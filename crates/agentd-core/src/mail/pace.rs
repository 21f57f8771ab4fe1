//! How much mail may act, so that no flood or loop runs up a bill.

use std::collections::HashMap;
use std::time::Duration;

use crate::names::ProfileName;
use crate::rate::LastMinute;
use crate::task::TaskId;
use crate::units::Timestamp;

const MAX_TASKS_PER_MINUTE: usize = 60;
/// A responder that does not say what it is would answer each notice. One refusal ends that loop.
const MAX_REPLIES_PER_DAY: usize = 30;
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Default)]
pub struct Pace {
    tasks: HashMap<ProfileName, LastMinute>,
    replies: Vec<(TaskId, Timestamp)>,
}

impl Pace {
    pub fn admit_task(&mut self, profile: &ProfileName, now: Timestamp) -> Result<(), String> {
        if self.tasks.entry(profile.clone()).or_default().admits(MAX_TASKS_PER_MINUTE, now) {
            return Ok(());
        }
        Err(format!("mail may start {MAX_TASKS_PER_MINUTE} tasks of a profile a minute"))
    }

    pub fn check_reply(&mut self, task: TaskId, now: Timestamp) -> Result<(), String> {
        self.replies.retain(|(_, time)| now.since(*time) < DAY);
        if self.replies.iter().filter(|(id, _)| *id == task).count() < MAX_REPLIES_PER_DAY {
            return Ok(());
        }
        Err(format!("a task takes {MAX_REPLIES_PER_DAY} replies a day; use agentd say"))
    }

    /// Apart from the check, so that attempts which fail do not count.
    pub fn count_reply(&mut self, task: TaskId, now: Timestamp) {
        self.replies.push((task, now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_hold_for_one_profile_or_task_and_for_a_while() {
        let start = Timestamp::from(chrono::DateTime::UNIX_EPOCH);
        let (dev, task) = ("dev".parse().unwrap(), TaskId::from_u128(1));
        let mut pace = Pace::default();

        let admitted = (0..100).filter(|_| pace.admit_task(&dev, start).is_ok()).count();
        assert_eq!(admitted, MAX_TASKS_PER_MINUTE);
        assert!(pace.admit_task(&"other".parse().unwrap(), start).is_ok());
        assert!(pace.admit_task(&dev, start.plus(Duration::from_secs(60))).is_ok());

        for _ in 0..MAX_REPLIES_PER_DAY {
            pace.check_reply(task, start).unwrap();
            pace.count_reply(task, start);
        }
        assert!(pace.check_reply(task, start.plus(DAY / 2)).is_err());
        assert!(pace.check_reply(TaskId::from_u128(2), start).is_ok());
        assert!(pace.check_reply(task, start.plus(DAY)).is_ok());
    }
}
