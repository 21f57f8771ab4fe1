//! The tables `documents`, `trigrams` and `unindexed`.

use std::collections::HashSet;

use agentd_core::names::SessionId;
use agentd_core::search::{Document, Excerpt, Query};
use agentd_core::summary::Summary;
use agentd_core::task::TaskId;
use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::database::{json_column, key_column};
use super::entry::Entry;
use super::handle::Ledger;

/// Sessions wait for the ledger while a batch is read or written, so it is small.
const BATCH_ROWS: usize = 100;
const BATCH_BYTES: usize = 512 << 10;

#[derive(Clone, Copy)]
pub struct SearchIndex<'a>(pub &'a Ledger);

/// A position in `sessions`, as it was when it was read.
pub struct Source {
    position: i64,
    id: Option<String>,
    ended: Option<i64>,
    /// `None` if the session has been pruned, is hidden, or cannot be read.
    pub summary: Option<Summary>,
}

/// The newest session of a task that matches.
pub struct Hit {
    pub task_id: TaskId,
    pub session_id: SessionId,
    pub excerpts: Vec<Excerpt>,
}

impl SearchIndex<'_> {
    /// The next of those whose documents are out of date.
    pub async fn outdated(self) -> Result<Vec<Source>> {
        self.0.with(outdated).await
    }

    pub async fn sources(self, ids: Vec<SessionId>) -> Result<Vec<Source>> {
        self.0.with(move |connection| with_ids(connection, &ids)).await
    }

    /// `None` takes a document out.
    pub async fn put(self, documents: Vec<(Source, Option<Document>)>) -> Result<()> {
        let put_all = move |connection: &Connection| {
            for (source, document) in &documents {
                put(connection, source, document.as_ref())?;
            }
            Ok(())
        };
        self.0.in_transaction(put_all).await
    }

    /// Newest first.
    pub async fn find(self, query: Query, most: usize) -> Result<Vec<Hit>> {
        self.0.with(move |connection| find(connection, &query, most)).await
    }
}

fn outdated(connection: &Connection) -> Result<Vec<Source>> {
    let mut statement = connection.prepare_cached(
        "SELECT unindexed.position, id, ended, coalesce(entry, '')
         FROM unindexed LEFT JOIN sessions USING (position) ORDER BY unindexed.position",
    )?;
    let mut rows = statement.query([])?;

    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_ROWS
        && bytes < BATCH_BYTES
        && let Some(row) = rows.next()?
    {
        bytes += row.get_ref(3)?.as_bytes()?.len();
        batch.push(read_source(row)?);
    }
    Ok(batch)
}

fn with_ids(connection: &Connection, ids: &[SessionId]) -> Result<Vec<Source>> {
    let mut statement = connection.prepare_cached(
        "SELECT position, id, ended, entry FROM sessions
         WHERE id IN (SELECT value FROM json_each(?)) ORDER BY position",
    )?;
    let rows = statement.query_map([serde_json::to_string(ids)?], read_source)?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

fn read_source(row: &Row) -> rusqlite::Result<Source> {
    let entry = json_column::<Entry>(row, 3)?.ok();
    let summary = entry.filter(|entry| !entry.is_hidden()).map(|entry| entry.summary);
    Ok(Source { position: row.get(0)?, id: row.get(1)?, ended: row.get(2)?, summary })
}

fn put(connection: &Connection, source: &Source, document: Option<&Document>) -> Result<()> {
    let position = source.position;
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| {
        connection.prepare_cached(sql)?.execute(values)
    };

    // If it has been sealed or pruned since it was read, it stays out of date.
    let mut current =
        connection.prepare_cached("SELECT id, ended FROM sessions WHERE position = ?")?;
    let now = current.query_row([position], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    if now.unwrap_or((None, None)) != (source.id.clone(), source.ended) {
        return Ok(());
    }
    run("DELETE FROM unindexed WHERE position = ?", params![position])?;

    let texts = document.map(|document| &document.0);
    let mut compare = connection
        .prepare_cached("SELECT id IS ? AND texts IS ? FROM documents WHERE position = ?")?;
    let is_same = compare.query_row(params![source.id, texts, position], |row| row.get(0));
    match is_same.optional()? {
        Some(true) => return Ok(()),
        Some(false) => {
            run("DELETE FROM documents WHERE position = ?", params![position])?;
            run("DELETE FROM trigrams WHERE rowid = ?", params![position])?;
        }
        None => {}
    }

    if let (Some(summary), Some(document)) = (&source.summary, document) {
        let task = summary.task_id().to_string();
        run(
            "INSERT INTO documents VALUES (?, ?, ?, ?)",
            params![position, source.id, task, texts],
        )?;
        run(
            "INSERT INTO trigrams (rowid, texts) VALUES (?, ?)",
            params![position, document.folded()],
        )?;
    }
    Ok(())
}

/// The trigrams only narrow down which documents are read, and the query decides.
fn find(connection: &Connection, query: &Query, most: usize) -> Result<Vec<Hit>> {
    let quoted = |trigram: &String| format!("\"{}\"", trigram.replace('"', "\"\""));
    let trigrams: Vec<String> = query.trigrams().iter().map(quoted).collect();

    let mut statement;
    let mut rows = if trigrams.is_empty() {
        statement =
            connection.prepare("SELECT id, task, texts FROM documents ORDER BY position DESC")?;
        statement.query([])?
    } else {
        statement = connection.prepare(
            "SELECT id, task, documents.texts
             FROM trigrams CROSS JOIN documents ON position = trigrams.rowid
             WHERE trigrams MATCH ? ORDER BY trigrams.rowid DESC",
        )?;
        statement.query([trigrams.join(" AND ")])?
    };

    let (mut hits, mut tasks) = (Vec::new(), HashSet::new());
    while hits.len() < most
        && let Some(row) = rows.next()?
    {
        let texts = row.get_ref(2)?.as_str()?;
        if !query.matches(texts) {
            continue;
        }

        let (session_id, task_id) = (key_column(row, 0)?, key_column(row, 1)?);
        if tasks.insert(task_id) {
            hits.push(Hit { task_id, session_id, excerpts: query.excerpts(texts) });
        }
    }
    Ok(hits)
}
