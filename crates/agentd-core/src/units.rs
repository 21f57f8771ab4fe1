//! Durations, sizes and times, as people write them and as records store them.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

/// Long enough for any setting, short enough to add to any time without overflow.
pub const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("M could mean minutes or months; write min or months".into());
    }
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err("the longest duration is 100 years".into()),
        Err(_) => Err("write a duration with its unit, such as 90s, 2h or 30d".into()),
    }
}

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        Duration::ZERO => Err("a timeout must be above zero".into()),
        timeout => Ok(timeout),
    }
}

/// A bare `k`, `m`, `g` or `t` is binary, as it is for Podman.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let mut text = text.trim().to_lowercase();
    if text.ends_with(['k', 'm', 'g', 't']) {
        text.push_str("ib");
    }
    match text.parse::<bytesize::ByteSize>() {
        Ok(size) if (1..=1 << 60).contains(&size.as_u64()) => Ok(size.as_u64()),
        _ => Err("write a size above zero, such as 512MiB or 4g".into()),
    }
}

pub fn show_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// A moment in UTC, written as RFC 3339 with microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, schemars::JsonSchema)]
#[serde(from = "DateTime<Utc>")]
pub struct Timestamp(DateTime<Utc>);

impl Timestamp {
    pub fn utc(self) -> DateTime<Utc> {
        self.0
    }

    pub fn micros(self) -> i64 {
        self.0.timestamp_micros()
    }

    /// The time since `earlier`; zero if the clock stepped back.
    pub fn since(self, earlier: Self) -> Duration {
        (self.0 - earlier.0).to_std().unwrap_or_default()
    }

    pub fn start_of_day(self) -> Self {
        self.0.date_naive().and_time(chrono::NaiveTime::MIN).and_utc().into()
    }

    pub fn plus(self, duration: Duration) -> Self {
        (self.0 + delta(duration)).into()
    }

    pub fn minus(self, duration: Duration) -> Self {
        (self.0 - delta(duration)).into()
    }
}

fn delta(duration: Duration) -> TimeDelta {
    TimeDelta::microseconds(duration.min(LONGEST).as_micros() as i64)
}

impl From<DateTime<Utc>> for Timestamp {
    fn from(time: DateTime<Utc>) -> Self {
        Self(time.trunc_subsecs(6))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_rfc3339_opts(SecondsFormat::Micros, true))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_any_case_but_no_guess() {
        assert_eq!(parse_duration(" 2H "), Ok(Duration::from_secs(7200)));
        assert_eq!(parse_duration("1h 30m"), Ok(Duration::from_secs(5400)));
        assert!(parse_duration("6M").unwrap_err().contains("minutes or months"));
        for bad in ["90", "", "-1s", "999y"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn bare_size_units_are_binary() {
        assert_eq!(parse_size("4g"), Ok(4 << 30));
        assert_eq!(parse_size("512 MiB"), Ok(512 << 20));
        assert_eq!(parse_size("1MB"), Ok(1_000_000));
        assert!(parse_size("0").is_err() && parse_size("lots").is_err());
    }

    #[test]
    fn whole_seconds_still_show_microseconds() {
        let time = Timestamp::from(DateTime::UNIX_EPOCH);
        assert_eq!(time.to_string(), "1970-01-01T00:00:00.000000Z");
    }
}
