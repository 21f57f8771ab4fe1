//! The tables `outbox` and `told`: notices that wait for delivery, and troubles already reported.

use agentd_core::notice::Occasion;
use agentd_core::publish::Status;
use agentd_core::units::Timestamp;
use agentd_protocol::notice::Notice;
use anyhow::Result;
use rusqlite::{Connection, params};

use super::database::json_column;
use super::entry::Entry;
use super::unreadable::Reporter;

pub struct OutboxItem {
    /// A digest of the receiver's settings.
    pub receiver: String,
    /// The receiver's index in the config.
    pub place: usize,
    pub notice: Notice,
}

/// A notice that only repeats a trouble is dropped, so that a failing profile floods nobody.
pub fn add(connection: &Connection, item: &OutboxItem, now: Timestamp) -> Result<()> {
    if is_repeat(connection, item, now)? {
        return Ok(());
    }

    let notice = serde_json::to_string(&item.notice)?;
    connection.execute(
        "INSERT INTO outbox (receiver, place, queued, notice) VALUES (?, ?, ?, ?)",
        params![item.receiver, item.place as i64, now.micros(), notice],
    )?;
    Ok(())
}

/// Whether the receiver has been told of this trouble today. From now on, it has.
fn is_repeat(connection: &Connection, item: &OutboxItem, now: Timestamp) -> Result<bool> {
    let Some(trouble) = item.notice.trouble() else { return Ok(false) };

    let today = now.start_of_day().micros();
    connection.execute("DELETE FROM told WHERE day != ?", [today])?;

    let profile = item.notice.session.summary.profile.as_str();
    let inserted = connection.execute(
        "INSERT OR IGNORE INTO told VALUES (?, ?, ?, ?, ?)",
        params![profile, item.notice.event.to_string(), item.receiver, trouble, today],
    )?;
    Ok(inserted == 0)
}

/// After something has gone well, the same trouble is news again.
pub fn note_recovery(connection: &Connection, entry: &Entry) -> Result<()> {
    let Entry { summary, publication, .. } = entry;
    let forget = |event: Occasion| {
        let sql = "DELETE FROM told WHERE profile = ? AND event = ?";
        connection.execute(sql, [summary.profile.as_str(), &event.to_string()])
    };

    let ended_well = summary.result.as_ref().is_some_and(|it| !it.ending.outcome.is_failure());
    if ended_well && summary.seal.is_some() {
        forget(Occasion::Failure)?;
    }
    if publication.as_ref().is_some_and(|publication| publication.status == Status::Published) {
        forget(Occasion::PublishFailed)?;
    }
    Ok(())
}

pub fn next(
    connection: &Connection,
    receivers: &[String],
    place: usize,
    reporter: &Reporter,
) -> Result<Option<(i64, Notice)>> {
    // By attempts, because one that a receiver will never take must not hold up the others.
    let mut statement = connection.prepare_cached(
        "SELECT position FROM outbox
         WHERE receiver = ?1 OR (place = ?2 AND receiver NOT IN (SELECT value FROM json_each(?3)))
         ORDER BY attempts, position",
    )?;
    let all = serde_json::to_string(receivers)?;
    let mut rows = statement.query(params![receivers[place], place as i64, all])?;

    while let Some(row) = rows.next()? {
        let position = row.get(0)?;
        let sql = "SELECT notice FROM outbox WHERE position = ?";
        match connection.query_row(sql, [position], |row| json_column(row, 0))? {
            Ok(notice) => return Ok(Some((position, notice))),
            Err(error) => reporter.row("outbox", position, &error),
        }
    }
    Ok(None)
}

pub fn settle(connection: &Connection, position: i64, was_delivered: bool) -> Result<()> {
    let sql = if was_delivered {
        "DELETE FROM outbox WHERE position = ?"
    } else {
        "UPDATE outbox SET attempts = attempts + 1 WHERE position = ?"
    };
    connection.execute(sql, [position])?;
    Ok(())
}

pub fn drop_before(connection: &Connection, time: Timestamp) -> Result<usize> {
    Ok(connection.execute("DELETE FROM outbox WHERE queued < ?", [time.micros()])?)
}
