//! The table `spending`: what each sealed session cost on each day.

use agentd_core::summary::{SessionResult, Summary};
use agentd_protocol::api::Spending;
use anyhow::Result;
use chrono::NaiveDate;
use rusqlite::types::Type;
use rusqlite::{Connection, params};

use super::database::json_column;

pub fn put(connection: &Connection, summary: &Summary, result: &SessionResult) -> Result<()> {
    let usage = &result.activity.usage;
    if usage.calls == 0 {
        return Ok(());
    }

    let last_day = result.end_timestamp.utc().date_naive();
    let mut statement =
        connection.prepare_cached("REPLACE INTO spending VALUES (?, ?, ?, ?, ?)")?;
    for day in usage.usd_by_day.keys().chain([&last_day]) {
        let usd = usage.usd_by_day.get(day).unwrap_or(&0.0);
        let tokens = if *day == last_day { usage.tokens.total() as f64 } else { 0.0 };
        statement.execute(params![
            day.to_string(),
            summary.session_id.to_string(),
            summary.profile.as_str(),
            usd,
            tokens,
        ])?;
    }
    Ok(())
}

pub fn by_day_and_profile(connection: &Connection, since: NaiveDate) -> Result<Vec<Spending>> {
    let mut statement = connection.prepare_cached(
        "SELECT json_object('day', day, 'profile', profile, 'usd', total(usd),
                            'tokens', CAST(total(tokens) AS INTEGER))
         FROM spending WHERE day >= ? GROUP BY day, profile",
    )?;
    let rows = statement.query_map([since.to_string()], |row| {
        // SQLite made this JSON of the table's keys, so an error is corruption.
        json_column(row, 0)?
            .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}
