//! The table `concerns`.

use agentd_core::concern::Concern;
use anyhow::Result;
use rusqlite::Connection;
use uuid::Uuid;

use super::database::json_column;
use super::unreadable::Reporter;

/// Adds or replaces it.
pub fn put(connection: &Connection, concern: &Concern) -> Result<()> {
    connection.execute(
        "INSERT INTO concerns (id, concern) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET concern = ?2",
        [concern.id.to_string(), serde_json::to_string(concern)?],
    )?;
    Ok(())
}

pub fn delete(connection: &Connection, id: Uuid) -> Result<()> {
    connection.execute("DELETE FROM concerns WHERE id = ?", [id.to_string()])?;
    Ok(())
}

/// Oldest first.
pub fn all(connection: &Connection, reporter: &Reporter) -> Result<Vec<Concern>> {
    let sql = "SELECT position, concern FROM concerns ORDER BY position";
    let mut statement = connection.prepare_cached(sql)?;
    let mut rows = statement.query([])?;

    let mut concerns = Vec::new();
    while let Some(row) = rows.next()? {
        match json_column(row, 1)? {
            Ok(concern) => concerns.push(concern),
            Err(error) => reporter.row("concerns", row.get(0)?, &error),
        }
    }
    Ok(concerns)
}
