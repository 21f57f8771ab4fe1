//! The schedules' tables: when each last fired, and which fires were skipped.

use std::collections::HashMap;

use agentd_core::names::ProfileName;
use agentd_protocol::api::SkippedFire;
use anyhow::Result;
use chrono::{DateTime, Utc};
use rusqlite::{Connection, params};

use super::database::{json_column, key_column};
use super::unreadable::Reporter;

const SKIPPED_FIRES_KEPT: u32 = 1000;

pub fn last(connection: &Connection) -> Result<HashMap<ProfileName, DateTime<Utc>>> {
    let mut statement = connection.prepare("SELECT profile, time FROM last_fires")?;
    let mut rows = statement.query([])?;

    let mut fires = HashMap::new();
    while let Some(row) = rows.next()? {
        if let Some(time) = DateTime::from_timestamp_micros(row.get(1)?) {
            fires.insert(key_column(row, 0)?, time);
        }
    }
    Ok(fires)
}

pub fn put_last(connection: &Connection, fires: &[(ProfileName, DateTime<Utc>)]) -> Result<()> {
    for (profile, time) in fires {
        let row = params![profile.as_str(), time.timestamp_micros()];
        connection.execute("REPLACE INTO last_fires VALUES (?, ?)", row)?;
    }
    Ok(())
}

/// Oldest first.
pub fn skipped(connection: &Connection, reporter: &Reporter) -> Result<Vec<SkippedFire>> {
    let sql = "SELECT position, fire FROM skipped_fires ORDER BY position";
    let mut statement = connection.prepare_cached(sql)?;
    let mut rows = statement.query([])?;

    let mut fires = Vec::new();
    while let Some(row) = rows.next()? {
        match json_column(row, 1)? {
            Ok(fire) => fires.push(fire),
            Err(error) => reporter.row("skipped_fires", row.get(0)?, &error),
        }
    }
    Ok(fires)
}

pub fn put_skipped(connection: &Connection, fire: &SkippedFire) -> Result<()> {
    let json = serde_json::to_string(fire)?;
    connection.execute("INSERT INTO skipped_fires (fire) VALUES (?)", [json])?;
    connection.execute(
        "DELETE FROM skipped_fires WHERE position <= last_insert_rowid() - ?",
        [SKIPPED_FIRES_KEPT],
    )?;
    Ok(())
}
