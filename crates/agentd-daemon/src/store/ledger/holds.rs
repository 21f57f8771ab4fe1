//! Which held sessions may be released.

use agentd_core::names::SessionId;
use agentd_core::sequel::Hold;
use agentd_core::task::{TaskId, Wait};
use agentd_core::units::Timestamp;
use anyhow::Result;
use chrono::DateTime;
use rusqlite::{Connection, params};

use super::database::keys;

/// `held`, of a session that no time releases.
pub const NEVER: i64 = i64::MAX;

/// Whether each task that the session `candidate.session` waits for has come far enough. A child
/// whose records are gone has ended, but nothing says that such a predecessor is done.
const HAS_WAITED_ENOUGH: &str = "NOT EXISTS (
    SELECT 1 FROM awaited WHERE awaited.session = candidate.session AND NOT coalesce((
        SELECT ended IS NOT NULL AND (NOT must_succeed OR outcome IN ('success', 'nothing_ready'))
        FROM sessions WHERE sessions.task = awaited.task ORDER BY position DESC LIMIT 1
    ), NOT must_succeed)
)";

pub fn put_awaited(connection: &Connection, session: &str, hold: Option<&Hold>) -> Result<()> {
    connection.prepare_cached("DELETE FROM awaited WHERE session = ?")?.execute([session])?;
    let Some(Hold { wait, .. }) = hold else { return Ok(()) };

    let must_succeed = matches!(wait, Wait::Predecessors { .. });
    let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO awaited VALUES (?, ?, ?)")?;
    for task in wait.tasks() {
        insert.execute(params![session, task.to_string(), must_succeed])?;
    }
    Ok(())
}

/// Those whose tasks have all come far enough. With `changed`, only among those that wait for one
/// of these tasks, or belong to one.
pub fn ready(connection: &Connection, changed: Option<&[TaskId]>) -> Result<Vec<SessionId>> {
    let Some(changed) = changed else {
        return keys(connection, &ready_among("SELECT DISTINCT session FROM awaited"), []);
    };
    let affected = "
        SELECT session FROM awaited WHERE task IN (SELECT value FROM json_each(?1))
        UNION
        SELECT session FROM sessions JOIN awaited ON awaited.session = sessions.id
        WHERE sessions.task IN (SELECT value FROM json_each(?1))";
    keys(connection, &ready_among(affected), [serde_json::to_string(changed)?])
}

fn ready_among(candidates: &str) -> String {
    format!(
        "SELECT session FROM ({candidates}) AS candidate WHERE {HAS_WAITED_ENOUGH}
         ORDER BY (SELECT position FROM sessions WHERE id = candidate.session)"
    )
}

pub fn waiting_for(connection: &Connection, tasks: &str) -> Result<Vec<SessionId>> {
    let sql = "SELECT DISTINCT session FROM awaited WHERE task IN (SELECT value FROM json_each(?))";
    keys(connection, sql, [tasks])
}

pub fn due(connection: &Connection, now: Timestamp) -> Result<Vec<SessionId>> {
    keys(connection, "SELECT id FROM sessions WHERE held <= ? ORDER BY held", [now.micros()])
}

pub fn next_due(connection: &Connection, now: Timestamp) -> Result<Option<Timestamp>> {
    let sql = "SELECT min(held) FROM sessions WHERE held > ? AND held < ?";
    let micros: Option<i64> = connection.query_row(sql, [now.micros(), NEVER], |row| row.get(0))?;
    Ok(micros.and_then(DateTime::from_timestamp_micros).map(Timestamp::from))
}
