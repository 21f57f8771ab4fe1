//! The SQLite file: opening it, migrating it, and telling when it is corrupt.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use agentd_host::file::optional;
use anyhow::{Result, ensure};
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Params, Row};
use serde::de::DeserializeOwned;

const MIGRATIONS: [&str; 4] = [
    include_str!("schema-1.sql"),
    include_str!("schema-2.sql"),
    include_str!("schema-3.sql"),
    include_str!("schema-4.sql"),
];

/// `None` if the file is missing or empty.
pub fn open_existing(path: &Path) -> Result<Option<Connection>> {
    let connection = Connection::open(path)?;
    if version(&connection)? == 0 {
        return Ok(None);
    }
    set_up(connection).map(Some)
}

pub fn open_or_create(path: &Path) -> Result<Connection> {
    set_up(Connection::open(path)?)
}

fn set_up(mut connection: Connection) -> Result<Connection> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    // In KiB. The kernel caches the file anyway.
    connection.pragma_update(None, "cache_size", -512)?;
    // In pages. Else a backlog's transaction writes the same pages of the indexes over and over.
    connection.pragma_update(None, "cache_spill", 2000)?;
    // Else each insert of a long transaction copies the pages that it changes to a temporary file.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    connection.set_prepared_statement_cache_capacity(32);
    migrate(&mut connection)?;
    Ok(connection)
}

/// How many of the migrations the file has had.
fn version(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version as usize <= MIGRATIONS.len(), "a newer agentd wrote it; upgrade agentd");
    Ok(version as usize)
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let due = &MIGRATIONS[version(connection)?..];
    if due.is_empty() {
        return Ok(());
    }
    let transaction = connection.transaction()?;
    for migration in due {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}

pub fn remove(path: &Path) -> io::Result<()> {
    for suffix in ["-wal", "-shm", ""] {
        let mut name = PathBuf::from(path);
        name.as_mut_os_string().push(suffix);
        optional(fs::remove_file(name))?;
    }
    Ok(())
}

/// Whether only a rebuild can mend the cause of `error`.
pub fn is_corruption(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| match cause.downcast_ref::<rusqlite::Error>() {
        Some(rusqlite::Error::SqliteFailure(failure, message)) => {
            // SQLite has no code for this.
            let lacks_table = message.as_ref().is_some_and(|it| it.starts_with("no such table"));
            lacks_table
                || matches!(failure.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        }
        Some(
            rusqlite::Error::InvalidColumnType(..)
            | rusqlite::Error::FromSqlConversionFailure(..)
            | rusqlite::Error::Utf8Error(..),
        ) => true,
        _ => false,
    })
}

/// A column of text that is a key: an id, a name or a day. One that does not parse is corruption.
pub fn key_column<T: FromStr>(row: &Row, index: usize) -> rusqlite::Result<T> {
    let text: String = row.get(index)?;
    text.parse().map_err(|_| {
        rusqlite::Error::FromSqlConversionFailure(index, Type::Text, "not a key".into())
    })
}

/// The first column of a query, as keys.
pub fn keys<T: FromStr>(connection: &Connection, sql: &str, params: impl Params) -> Result<Vec<T>> {
    let mut statement = connection.prepare_cached(sql)?;
    let keys = statement.query_map(params, |row| key_column(row, 0))?;
    Ok(keys.collect::<rusqlite::Result<_>>()?)
}

/// A column of JSON. The inner error is only this row's.
pub fn json_column<T: DeserializeOwned>(
    row: &Row,
    index: usize,
) -> rusqlite::Result<serde_json::Result<T>> {
    Ok(serde_json::from_slice(row.get_ref(index)?.as_bytes()?))
}
