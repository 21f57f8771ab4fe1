//! The table `sessions`.

use agentd_core::lifecycle::Phase;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::outcome::Outcome;
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use agentd_protocol::api::Filter;
use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{Connection, Params, Row, params, params_from_iter};

use super::database::{json_column, key_column, keys};
use super::entry::{Entry, Next};
use super::holds::{self, NEVER};
use super::row::Placeholder;
use super::spending;
use super::unreadable::UnreadableSession;

pub type Stored = Result<Entry, UnreadableSession>;

/// `ended`, of a placeholder for a sealed session. Nothing tells when that really was.
const UNKNOWN_END: i64 = 0;

/// The opposite of [`Entry::is_hidden`].
const VISIBLE: &str = "position NOT IN (SELECT position FROM sessions WHERE held IS NOT NULL AND previous IS NOT NULL)";

/// An entry's [`Next`], as a JSON array. A retry of a resume has that trigger too.
const NEXT: &str = "(
    SELECT json_array(
        next.id,
        next.entry ->> '$.summary.trigger' = 'resume' AND next.entry ->> '$.summary.attempt' = 1,
        next.entry -> '$.hold'
    ) FROM sessions AS next WHERE next.previous = sessions.id AND json_valid(next.entry)
)";

/// Adds or replaces the entry.
pub fn put(connection: &Connection, entry: &Entry) -> Result<()> {
    let summary = &entry.summary;
    // A result counts only once it is sealed.
    let result = if entry.phase == Phase::Sealed { summary.result.as_ref() } else { None };

    let id = summary.session_id.to_string();
    let held = entry.hold.as_ref().map(|hold| hold.wait.until().map_or(NEVER, Timestamp::micros));

    // A successor arrives when it is released.
    let mut statement = connection.prepare_cached(
        "INSERT INTO sessions
             (id, profile, outcome, ended, entry, task, root, previous, work_unit, held)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
         ON CONFLICT (id) DO UPDATE SET
             profile = ?2, outcome = ?3, ended = ?4, entry = ?5, task = ?6, root = ?7,
             previous = ?8, work_unit = ?9, held = ?10,
             position = CASE WHEN held IS NOT NULL AND previous IS NOT NULL
                        THEN (SELECT max(position) + 1 FROM sessions) ELSE position END",
    )?;
    statement.execute(params![
        id,
        summary.profile.as_str(),
        result.map(|result| <&str>::from(result.ending.outcome)),
        result.map(|result| result.end_timestamp.micros()),
        serde_json::to_string(entry)?,
        summary.task_id().to_string(),
        summary.task.ancestors.first().map(SessionId::to_string),
        summary.previous().map(|previous| previous.to_string()),
        summary.work_unit,
        held,
    ])?;
    // A hold can end in a session that never runs.
    if entry.phase == Phase::Queued || (entry.phase == Phase::Sealed && !summary.was_prepared()) {
        holds::put_awaited(connection, &id, entry.hold.as_ref())?;
    }

    match result {
        Some(result) => spending::put(connection, summary, result),
        None => Ok(()),
    }
}

/// A session that is known to exist, and little else.
pub struct Damaged {
    pub session: UnreadableSession,
    /// `None` if it has no record yet.
    pub profile: Option<ProfileName>,
    pub is_sealed: bool,
}

pub fn put_placeholder(connection: &Connection, damaged: &Damaged) -> Result<()> {
    let placeholder = Placeholder { unreadable: damaged.session.cause.clone() };
    connection.execute(
        "INSERT INTO sessions (id, task, profile, ended, entry) VALUES (?1, ?1, ?2, ?3, ?4)",
        params![
            damaged.session.id.to_string(),
            damaged.profile.as_ref().map_or("", ProfileName::as_str),
            damaged.is_sealed.then_some(UNKNOWN_END),
            serde_json::to_string(&placeholder)?,
        ],
    )?;
    Ok(())
}

pub fn placeholders(connection: &Connection) -> Result<Vec<Damaged>> {
    let sql = "SELECT id, entry, profile, ended FROM sessions WHERE ended IS NULL OR ended = ?";
    let mut statement = connection.prepare(sql)?;
    let mut rows = statement.query([UNKNOWN_END])?;

    let mut found = Vec::new();
    while let Some(row) = rows.next()? {
        if let Ok(Placeholder { unreadable }) = json_column(row, 1)? {
            found.push(Damaged {
                session: UnreadableSession { id: key_column(row, 0)?, cause: unreadable },
                profile: key_column(row, 2).ok(),
                is_sealed: row.get::<_, Option<i64>>(3)?.is_some(),
            });
        }
    }
    Ok(found)
}

/// Those that have left the queue and are not sealed, and any unsealed one that cannot be read.
pub fn started(connection: &Connection) -> Result<Vec<Stored>> {
    let mut statement = connection.prepare("SELECT id, entry FROM sessions WHERE ended IS NULL")?;
    let mut rows = statement.query([])?;

    let mut found = Vec::new();
    while let Some(row) = rows.next()? {
        match read_row(row)? {
            Ok(entry) if entry.phase == Phase::Queued => {}
            stored => found.push(stored),
        }
    }
    Ok(found)
}

/// Of every session that is not sealed, held ones too. Newest first.
pub fn unfinished_ids(connection: &Connection) -> Result<Vec<SessionId>> {
    keys(connection, "SELECT id FROM sessions WHERE ended IS NULL ORDER BY position DESC", [])
}

pub fn count_unfinished(connection: &Connection) -> Result<usize> {
    let sql = "SELECT count(*) FROM sessions WHERE ended IS NULL";
    Ok(connection.query_row(sql, [], |row| row.get::<_, u32>(0))? as usize)
}

pub fn newest(connection: &Connection) -> Result<Vec<Stored>> {
    select(connection, &format!("WHERE {VISIBLE} ORDER BY position DESC LIMIT 1"), [])
}

/// At most two, which is enough to tell that a prefix is ambiguous.
pub fn with_prefix(connection: &Connection, prefix: &str) -> Result<Vec<Stored>> {
    select(connection, "WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2", [prefix])
}

/// Oldest first.
pub fn with_ids(connection: &Connection, ids: &[SessionId]) -> Result<Vec<Stored>> {
    let clauses = "WHERE id IN (SELECT value FROM json_each(?)) ORDER BY position";
    select(connection, clauses, [serde_json::to_string(ids)?])
}

/// The last success with the same profile, repository and ref as `like`.
pub fn last_success(connection: &Connection, like: &Summary) -> Result<Vec<Stored>> {
    let clauses = "WHERE profile = ? AND outcome = 'success'
                   AND CASE WHEN json_valid(entry) THEN
                       entry ->> '$.summary.repo_url' = ? AND entry ->> '$.summary.ref' IS ?
                   END
                   ORDER BY position DESC LIMIT 1";
    let git_ref = like.git_ref.as_ref().map(|name| name.as_str());
    select(connection, clauses, params![like.profile.as_str(), like.repo_url.as_str(), git_ref])
}

pub fn unpublished(connection: &Connection) -> Result<Vec<Stored>> {
    // Word for word the condition of the index `sessions_to_publish`.
    let clauses = "WHERE entry ->> '$.publication.status' IN ('waiting', 'pushing', 'failed')
                   ORDER BY position";
    select(connection, clauses, [])
}

/// Only the ids are kept, so that a long history takes little memory.
pub fn ended_before(
    connection: &Connection,
    time: Timestamp,
) -> Result<Vec<Result<SessionId, UnreadableSession>>> {
    let mut statement = connection.prepare("SELECT id, entry FROM sessions WHERE ended < ?")?;
    let ids = statement.query_map([time.micros()], |row| {
        Ok(read_row(row)?.map(|entry| entry.summary.session_id))
    })?;
    Ok(ids.collect::<rusqlite::Result<_>>()?)
}

/// Newest first.
pub fn ids(connection: &Connection, filter: &Filter) -> Result<Vec<SessionId>> {
    let mut sql = format!("SELECT id FROM sessions WHERE {VISIBLE}");
    let mut values: Vec<Value> = Vec::new();

    if let Some(profile) = &filter.profile {
        sql += " AND profile = ?";
        values.push(profile.to_string().into());
    }
    if let Some(outcome) = filter.outcome {
        sql += " AND outcome = ?";
        values.push(outcome.to_string().into());
    }
    if filter.failed {
        let is_failure = |name: &&&str| Outcome::parse(name).is_ok_and(Outcome::is_failure);
        let failures: Vec<_> = Outcome::NAMES.iter().filter(is_failure).collect();
        sql += " AND outcome IN (SELECT value FROM json_each(?))";
        values.push(serde_json::to_string(&failures)?.into());
    }
    if let Some(work_unit) = &filter.work_unit {
        sql += " AND work_unit = ?";
        values.push(work_unit.clone().into());
    }
    if let Some(since) = filter.since {
        sql += " AND position IN (SELECT position FROM sessions WHERE ended IS NULL OR ended >= ?)";
        values.push(since.micros().into());
    }
    if let Some(id) = filter.before {
        sql += " AND position < (SELECT position FROM sessions WHERE id = ?)";
        values.push(id.to_string().into());
    }
    let wants_sealed = filter.all
        || filter.failed
        || filter.outcome.is_some()
        || filter.work_unit.is_some()
        || filter.since.is_some();
    if !wants_sealed {
        sql += " AND ended IS NULL";
    }
    sql += &format!(" ORDER BY position DESC LIMIT {}", filter.limit.map_or(-1, i64::from));

    keys(connection, &sql, params_from_iter(values))
}

/// Their spending goes with them.
pub fn delete(connection: &Connection, ids: &[SessionId]) -> Result<()> {
    let ids = serde_json::to_string(ids)?;
    for (table, column) in [("sessions", "id"), ("spending", "id"), ("awaited", "session")] {
        let sql = format!("DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))");
        connection.execute(&sql, [&ids])?;
    }
    Ok(())
}

pub fn select(connection: &Connection, clauses: &str, params: impl Params) -> Result<Vec<Stored>> {
    let sql = format!("SELECT id, entry, {NEXT} FROM sessions {clauses}");
    let mut statement = connection.prepare_cached(&sql)?;
    let rows = statement.query_map(params, |row| {
        let next = read_next(row)?;
        Ok(read_row(row)?.map(|entry| Entry { next, ..entry }))
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// A successor that cannot be read is reported when it is asked for itself.
fn read_next(row: &Row) -> rusqlite::Result<Option<Next>> {
    let json = row.get_ref(2)?.as_str_or_null()?;
    let parsed = json.and_then(|json| serde_json::from_str::<(_, u8, _)>(json).ok());
    Ok(parsed.map(|(id, is_resume, hold)| Next { id, is_resume: is_resume == 1, hold }))
}

/// Of the columns `id` and `entry`.
fn read_row(row: &Row) -> rusqlite::Result<Stored> {
    let error = match json_column(row, 1)? {
        Ok(entry) => return Ok(Ok(entry)),
        Err(error) => error,
    };
    let cause = match json_column(row, 1)? {
        Ok(Placeholder { unreadable }) => unreadable,
        Err(_) => format!(
            "its row in the ledger does not parse ({error}); upgrade agentd if a newer one wrote \
             it, or else stop the daemon and delete ledger.sqlite* to have the ledger rebuilt"
        ),
    };
    Ok(Err(UnreadableSession { id: key_column(row, 0)?, cause }))
}
