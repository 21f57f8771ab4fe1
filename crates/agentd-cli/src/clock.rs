//! The local clock: what time it is, and how people write and read times.

use agentd_core::units::{Timestamp, parse_duration};
use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, NaiveTime, Utc};

pub fn now() -> Timestamp {
    Utc::now().into()
}

pub fn local_time(time: Timestamp) -> String {
    time.utc().with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string()
}

#[derive(Debug, thiserror::Error)]
#[error("write a time such as 2025-01-15T10:00:00Z, or a date such as 2025-01-15")]
pub struct NotATime;

/// A time without an offset is local.
pub fn parse_time(text: &str) -> Result<Timestamp, NotATime> {
    let text = text.trim().replacen(' ', "T", 1);
    if let Ok(time) = DateTime::parse_from_rfc3339(&text) {
        return Ok(time.to_utc().into());
    }

    let naive = NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M:%S")
        .or_else(|_| NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M"))
        .or_else(|_| text.parse().map(|date: NaiveDate| date.and_time(NaiveTime::MIN)))
        .map_err(|_| NotATime)?;
    let local = naive.and_local_timezone(Local).earliest().ok_or(NotATime)?;
    Ok(local.to_utc().into())
}

/// A duration stands for that long ago.
pub fn parse_time_or_age(text: &str) -> Result<Timestamp, String> {
    if let Ok(time) = parse_time(text) {
        return Ok(time);
    }
    match parse_duration(text) {
        Ok(age) => Ok(now().minus(age)),
        Err(problem) => Err(format!("{problem}, or {NotATime}")),
    }
}
