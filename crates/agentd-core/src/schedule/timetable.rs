//! Which schedules are due, whatever the clock does.

use chrono::{DateTime, TimeDelta, Utc};

use super::cron::Schedule;

/// A fire that is later than this was missed, and is not made up.
const GRACE: TimeDelta = TimeDelta::seconds(59);

/// As in Debian's cron, a clock that steps back this far was wrong, and its past is forgotten.
const CORRECTION: TimeDelta = TimeDelta::hours(3);

pub struct Timetable<Key> {
    entries: Vec<Entry<Key>>,
}

struct Entry<Key> {
    key: Key,
    schedule: Schedule,
    /// Nothing at or before this time fires again.
    passed: DateTime<Utc>,
    next: Option<DateTime<Utc>>,
}

impl<Key> Entry<Key> {
    fn pass(&mut self, time: DateTime<Utc>) {
        self.passed = time;
        self.next = self.schedule.next_after(time).map(|next| next.to_utc());
    }
}

impl<Key: Clone> Timetable<Key> {
    /// Each schedule comes with the time of its last fire, if it has had one.
    pub fn new(
        schedules: impl IntoIterator<Item = (Key, Schedule, Option<DateTime<Utc>>)>,
        now: DateTime<Utc>,
    ) -> Self {
        let entries = schedules.into_iter().map(|(key, schedule, last_fire)| {
            let mut entry = Entry { key, schedule, passed: now, next: None };
            entry.pass(last_fire.map_or(now, |last| last.max(now)));
            entry
        });
        Self { entries: entries.collect() }
    }

    /// The fires to start now, at most one for each schedule, with the time that each stands for.
    pub fn take_due(&mut self, now: DateTime<Utc>) -> Vec<(Key, DateTime<Utc>)> {
        let mut due = Vec::new();
        for entry in &mut self.entries {
            if entry.passed - now > CORRECTION {
                entry.pass(now);
            }
            if entry.next.is_some_and(|next| now - next > GRACE) {
                entry.pass(now - GRACE);
            }
            if let Some(next) = entry.next
                && next <= now
            {
                due.push((entry.key.clone(), next));
                entry.pass(now);
            }
        }
        due
    }

    pub fn next_wake(&self) -> Option<DateTime<Utc>> {
        self.entries.iter().filter_map(|entry| entry.next).min()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn at(time: &str) -> DateTime<Utc> {
        format!("2025-01-15T{time}Z").parse().unwrap()
    }

    fn table(expression: &str, last_fire: Option<&str>, now: &str) -> Timetable<()> {
        let schedule = Schedule::parse(expression, Some(jiff::tz::TimeZone::UTC)).unwrap();
        Timetable::new([((), schedule, last_fire.map(at))], at(now))
    }

    #[test]
    fn a_long_sleep_causes_no_burst() {
        let mut table = table("* * * * *", None, "01:00:30");
        assert_eq!(table.take_due(at("09:00:20")), [((), at("09:00:00"))]);
        assert_eq!(table.take_due(at("09:00:21")), []);
    }

    #[test]
    fn missed_fires_are_not_made_up() {
        assert_eq!(table("0 3 * * *", None, "01:00:00").take_due(at("09:00:00")), []);
        assert_eq!(table("0 * * * *", Some("01:00:00"), "09:00:05").take_due(at("09:00:05")), []);
    }

    #[test]
    fn a_step_back_repeats_nothing_even_across_a_restart() {
        let mut running = table("* * * * *", None, "09:59:30");
        assert_eq!(running.take_due(at("10:00:00")).len(), 1);
        let restarted = table("* * * * *", Some("10:00:00"), "09:59:58");
        for mut table in [running, restarted] {
            assert_eq!(table.take_due(at("09:59:58")), []);
            assert_eq!(table.take_due(at("10:00:00")), []);
            assert_eq!(table.next_wake(), Some(at("10:01:00")));
        }
    }

    #[test]
    fn a_corrected_clock_does_not_silence_a_schedule() {
        let mut table = table("* * * * *", Some("20:00:00"), "10:00:30");
        assert_eq!(table.take_due(at("10:00:30")), []);
        assert_eq!(table.next_wake(), Some(at("10:01:00")));
    }

    #[test]
    fn an_impossible_date_never_wakes() {
        assert_eq!(table("0 0 30 2 *", None, "10:00:00").next_wake(), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn fires_only_move_forward(steps in prop::collection::vec(-120i64..600, 1..60)) {
            let mut table = table("* * * * *", None, "10:00:30");
            let (mut now, mut last) = (at("10:00:30"), at("10:00:30"));
            for step in steps {
                now += TimeDelta::seconds(step);
                for ((), fire) in table.take_due(now) {
                    prop_assert!(last < fire && fire <= now && now - fire <= GRACE);
                    last = fire;
                }
            }
        }
    }
}
