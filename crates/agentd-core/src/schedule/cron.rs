//! Cron expressions with the meaning that Debian's cron gives them.

use chrono::{DateTime, FixedOffset, Local, Utc};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
// Unlike chrono-tz's tables, jiff's need no relocation at every start of the executable.
use jiff::tz::TimeZone;

#[derive(Clone, Debug)]
pub struct Schedule {
    expression: String,
    cron: Cron,
    /// `None` is the machine's local time.
    zone: Option<TimeZone>,
}

const SHAPE: &str = "write five fields (minute hour day month weekday), or @hourly, @daily, \
                     @weekly, @monthly or @yearly";

impl Schedule {
    pub fn parse(expression: &str, zone: Option<TimeZone>) -> Result<Self, String> {
        let lower = expression.trim().to_lowercase();
        let pattern = expand_alias(&lower);

        let fields: Vec<&str> = pattern.split_whitespace().collect();
        let [minute, hour, day, _, weekday] = fields[..] else {
            return Err(SHAPE.into());
        };
        if let Some(field) = fields.iter().find(|field| !is_crontab_syntax(field)) {
            return Err(format!(
                "{field} is not a crontab field; use numbers, three-letter names, *, ranges, \
                 lists and steps"
            ));
        }

        // Debian decides both rules by a field's first character alone.
        let has_starred_day = day.starts_with('*') || weekday.starts_with('*');
        let has_starred_time = minute.starts_with('*') || hour.starts_with('*');
        let fixed_time_rule =
            if has_starred_time { FixedTimeRule::NoWildcard } else { FixedTimeRule::All };
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .dom_and_dow(has_starred_day)
            .fixed_time_rule(fixed_time_rule)
            .build();

        let cron = parser.parse(pattern).map_err(|error| {
            format!(
                "{}; minutes are 0-59, hours 0-23, days 1-31, months 1-12, weekdays 0-7, and a \
                 range runs upwards (22-23,0-2)",
                error.to_string().trim_end_matches('.')
            )
        })?;
        Ok(Self { expression: expression.trim().to_owned(), cron, zone })
    }

    pub fn expression(&self) -> &str {
        &self.expression
    }

    /// The first fire after `time`, with the zone's offset at that moment, or `None` for never.
    pub fn next_after(&self, time: DateTime<Utc>) -> Option<DateTime<FixedOffset>> {
        let Some(zone) = &self.zone else {
            let start = DateTime::from_timestamp(time.timestamp(), 0)?.with_timezone(&Local);
            return Some(self.cron.find_next_occurrence(&start, false).ok()?.fixed_offset());
        };

        let start = jiff::Timestamp::from_second(time.timestamp()).ok()?;
        let start = jiff::ZonedDateTime::new(start, zone.clone());
        let next = self.cron.find_next_occurrence(&start, false).ok()?;

        let offset = FixedOffset::east_opt(next.offset().seconds())?;
        Some(DateTime::from_timestamp(next.timestamp().as_second(), 0)?.with_timezone(&offset))
    }

    pub fn fires_after(&self, time: DateTime<Utc>) -> impl Iterator<Item = DateTime<FixedOffset>> {
        std::iter::successors(self.next_after(time), |last| self.next_after(last.to_utc()))
    }
}

fn expand_alias(expression: &str) -> &str {
    match expression {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        fields => fields,
    }
}

/// croner also reads Quartz's `?`, `L`, `W` and `#`, which crontab does not.
fn is_crontab_syntax(field: &str) -> bool {
    field.split([',', '-', '/']).all(|word| {
        let is_number = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        let is_name = word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
        word == "*" || is_number || is_name
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_of_the_table_passes() {
        let rows: Vec<&str> = include_str!("../../tests/data/cron.tsv").lines().skip(1).collect();
        assert!(rows.len() > 100);
        for row in rows {
            let [expression, zone, after, expected] = row.split('\t').collect::<Vec<_>>()[..]
            else {
                panic!("malformed row {row:?}");
            };
            let actual = match Schedule::parse(expression, Some(TimeZone::get(zone).unwrap())) {
                Err(_) => "invalid".to_owned(),
                Ok(schedule) => {
                    let fires = schedule.fires_after(after.parse().unwrap()).take(3);
                    let times: Vec<String> = fires.map(|time| time.to_rfc3339()).collect();
                    if times.is_empty() { "never".into() } else { times.join(",") }
                }
            };
            assert_eq!(actual, expected, "{row}");
        }
    }

    #[test]
    fn a_backwards_range_is_refused_with_the_remedy() {
        for expression in ["0 22-2 * * *", "0 0 * * fri-mon", "0 0 * nov-feb *", "50-10/5 * * * *"]
        {
            let error = Schedule::parse(expression, None).expect_err(expression);
            assert!(error.contains("22-23,0-2"), "{error}");
        }
    }
}
