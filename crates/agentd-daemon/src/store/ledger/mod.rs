//! The queue, and an index of the records, in SQLite. Every write is on disk when it returns.
//!
//! The records are the truth. A ledger that is missing or corrupt is rebuilt from them, at
//! start-up or whenever the damage shows.

mod outbox;
mod queries;
mod rebuild;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use agentd_audit::AuditRoot;
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, params};
use rusqlite_migration::{M, Migrations};
use serde::{Deserialize, Serialize};

use crate::store::state_dir::StateDir;
pub use outbox::OutboxItem;

const MIGRATIONS: [&str; 2] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub phase: Phase,
    pub summary: Summary,
    /// A retry waits until then.
    pub not_before: Option<Timestamp>,
    pub publication: Option<agentd_core::publish::Publication>,
}

#[derive(Clone)]
pub struct Ledger {
    /// Held across syncs and rebuilds, so a task must be able to wait for it without its thread.
    store: Arc<tokio::sync::Mutex<Store>>,
    unfinished: Unfinished,
}

/// Every entry that is not sealed, so that a rebuild under a running daemon loses none. It is never
/// locked for longer than a look or a change takes.
type Unfinished = Arc<Mutex<HashMap<SessionId, Entry>>>;

struct Store {
    connection: Connection,
    state: StateDir,
    audit: AuditRoot,
}

impl Ledger {
    pub fn open(state: StateDir, audit: AuditRoot) -> Result<Self> {
        let path = state.ledger();
        let read = || -> Result<Option<(Connection, Vec<Entry>)>> {
            let connection = Connection::open(&path)?;
            let version: u32 =
                connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(
                version as usize <= MIGRATIONS.len(),
                "a newer agentd wrote it; upgrade agentd"
            );
            if version == 0 {
                return Ok(None);
            }
            let connection = set_up(connection)?;
            let unfinished = queries::unfinished(&connection)?;
            Ok(Some((connection, unfinished)))
        };
        let (connection, unfinished) = match read() {
            Ok(Some(opened)) => opened,
            Err(error) if !is_damage(&error) => {
                return Err(error.context(format!("cannot open the ledger {}", path.display())));
            }
            _ => {
                let connection = rebuild::rebuild(&state, &audit, &HashMap::new())?;
                let unfinished = queries::unfinished(&connection)?;
                (connection, unfinished)
            }
        };
        let unfinished = unfinished.into_iter().map(|entry| (entry.summary.session_id, entry));
        Ok(Self {
            store: Arc::new(Store { connection, state, audit }.into()),
            unfinished: Arc::new(Mutex::new(unfinished.collect())),
        })
    }

    /// In the order of arrival.
    pub async fn unfinished(&self) -> Result<Vec<Entry>> {
        self.with(|connection| queries::unfinished(connection)).await
    }

    /// The unfinished sessions that have left the queue.
    pub fn started(&self) -> Vec<Entry> {
        self.front(0)
    }

    /// Those that have [started](Self::started), then the first `queued` of the queue.
    pub fn front(&self, queued: usize) -> Vec<Entry> {
        let unfinished = self.unfinished.lock().unwrap();
        let mut all: Vec<&Entry> = unfinished.values().collect();
        all.sort_by_key(|entry| (entry.phase == Phase::Queued, entry.summary.queued_timestamp));
        let started = all.partition_point(|entry| entry.phase != Phase::Queued);
        all.into_iter().take(started + queued).cloned().collect()
    }

    /// `None` once the session is sealed.
    pub fn unfinished_entry(&self, id: SessionId) -> Option<Entry> {
        self.unfinished.lock().unwrap().get(&id).cloned()
    }

    /// Of every session that is not sealed.
    pub fn states(&self) -> Vec<agentd_core::lifecycle::State> {
        self.unfinished.lock().unwrap().values().map(|entry| entry.phase.state()).collect()
    }

    /// Adds or replaces the entries, all or none.
    pub async fn put(&self, entries: Vec<Entry>) -> Result<()> {
        self.put_with_notices(entries, Vec::new()).await
    }

    /// The letters that tell of a change are stored with it, so that no crash loses them.
    pub async fn put_with_notices(
        &self,
        entries: Vec<Entry>,
        letters: Vec<OutboxItem>,
    ) -> Result<()> {
        let unfinished = Arc::clone(&self.unfinished);
        self.with(move |connection| {
            let transaction = connection.transaction()?;
            entries.iter().try_for_each(|entry| put(&transaction, entry))?;
            entries.iter().try_for_each(|entry| outbox::note_recovery(&transaction, entry))?;
            letters.iter().try_for_each(|letter| outbox::post(&transaction, letter))?;
            transaction.commit()?;

            let mut unfinished = unfinished.lock().unwrap();
            for entry in &entries {
                match entry.phase {
                    Phase::Sealed => unfinished.remove(&entry.summary.session_id),
                    _ => unfinished.insert(entry.summary.session_id, entry.clone()),
                };
            }
            Ok(())
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut store = Arc::clone(&self.store).lock_owned().await;
        let unfinished = Arc::clone(&self.unfinished);
        let done = agentd_host::blocking(move || match work(&mut store.connection) {
            Err(error) if is_damage(&error) => {
                let known = unfinished.lock().unwrap().clone();
                // Closing deletes the log by name, so it must come before there is a new one.
                store.connection = Connection::open_in_memory()?;
                store.connection = rebuild::rebuild(&store.state, &store.audit, &known)?;
                work(&mut store.connection)
            }
            result => result,
        });
        done.await.context("cannot use the ledger")
    }
}

fn set_up(mut connection: Connection) -> Result<Connection> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    // In KiB. The kernel caches the file anyway.
    connection.pragma_update(None, "cache_size", -512)?;
    Migrations::new(MIGRATIONS.map(M::up).into()).to_latest(&mut connection)?;
    Ok(connection)
}

fn connect(path: &Path) -> Result<Connection> {
    set_up(Connection::open(path)?)
}

fn is_damage(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| match cause.downcast_ref::<rusqlite::Error>() {
        Some(rusqlite::Error::SqliteFailure(failure, message)) => {
            matches!(failure.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                || message.as_ref().is_some_and(|message| message.starts_with("no such table"))
        }
        Some(
            rusqlite::Error::InvalidColumnType(..)
            | rusqlite::Error::FromSqlConversionFailure(..)
            | rusqlite::Error::Utf8Error(..),
        ) => true,
        _ => cause.is::<serde_json::Error>(),
    })
}

fn put(connection: &Connection, entry: &Entry) -> Result<()> {
    let Summary { session_id, profile, result, .. } = &entry.summary;
    let result = result.as_ref().filter(|_| entry.phase == Phase::Sealed);
    let mut statement = connection.prepare_cached(
        "INSERT INTO sessions (id, profile, outcome, ended, entry) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (id) DO UPDATE SET outcome = ?3, ended = ?4, entry = ?5",
    )?;
    statement.execute(params![
        session_id.to_string(),
        profile.as_str(),
        result.map(|result| <&str>::from(result.ending.outcome)),
        result.map(|result| result.end_timestamp.micros()),
        serde_json::to_string(entry)?,
    ])?;
    let Some(result) = result.filter(|result| result.activity.usage.calls > 0) else {
        return Ok(());
    };
    let (usage, last_day) = (&result.activity.usage, result.end_timestamp.utc().date_naive());
    let mut statement =
        connection.prepare_cached("REPLACE INTO spending VALUES (?, ?, ?, ?, ?)")?;
    for day in usage.usd_by_day.keys().chain([&last_day]) {
        statement.execute(params![
            day.to_string(),
            session_id.to_string(),
            profile.as_str(),
            usage.usd_by_day.get(day).unwrap_or(&0.0),
            if *day == last_day { usage.tokens.total() as f64 } else { 0.0 },
        ])?;
    }
    Ok(())
}
