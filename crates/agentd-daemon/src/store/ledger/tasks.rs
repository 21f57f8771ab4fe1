//! The ledger's sessions, by task.

use agentd_core::concern::Concern;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Summary;
use agentd_core::task::TaskId;
use agentd_core::units::Timestamp;
use agentd_protocol::api::TaskFilter;
use anyhow::Result;
use rusqlite::{Connection, params};

use super::database::keys;
use super::entry::Entry;
use super::handle::Ledger;
use super::sessions::select;
use super::{concerns, holds};

/// Each list of sessions is oldest first, and has held ones too.
#[derive(Clone, Copy)]
pub struct TaskIndex<'a>(pub &'a Ledger);

impl TaskIndex<'_> {
    /// `None` if every record of it is gone.
    pub async fn latest(self, task: TaskId) -> Result<Option<Entry>> {
        let clauses = "WHERE task = ? ORDER BY position DESC LIMIT 1";
        let query = move |connection: &Connection| select(connection, clauses, [task.to_string()]);
        Ok(self.0.reporting(query).await?.pop().transpose()?)
    }

    /// The latest session of each of these that has one.
    pub async fn latest_of(self, tasks: &[TaskId]) -> Result<Vec<Entry>> {
        let tasks = serde_json::to_string(tasks)?;
        let clauses = "WHERE position IN (
                           SELECT max(position) FROM sessions
                           WHERE task IN (SELECT value FROM json_each(?)) GROUP BY task
                       ) ORDER BY position";
        self.0.readable(move |connection| select(connection, clauses, [&tasks])).await
    }

    pub async fn sessions(self, tasks: &[TaskId]) -> Result<Vec<Entry>> {
        let tasks = serde_json::to_string(tasks)?;
        let clauses = "WHERE task IN (SELECT value FROM json_each(?)) ORDER BY position";
        self.0.readable(move |connection| select(connection, clauses, [&tasks])).await
    }

    /// The sessions of the task `root` and of all below it.
    pub async fn tree(self, root: TaskId) -> Result<Vec<Entry>> {
        let clauses = "WHERE task = ?1 OR root = ?1 ORDER BY position";
        self.0.readable(move |connection| select(connection, clauses, [root.to_string()])).await
    }

    /// The latest session of each task below `root`, in the order in which those were spawned.
    pub async fn below(self, root: TaskId) -> Result<Vec<Entry>> {
        let clauses = "WHERE position IN (SELECT max(position) FROM sessions WHERE root = ? GROUP BY task)
                       ORDER BY (SELECT position FROM sessions AS first WHERE first.id = sessions.task)";
        self.0.readable(move |connection| select(connection, clauses, [root.to_string()])).await
    }

    /// The sealed session that holds the task's work.
    pub async fn last_with_work(self, task: TaskId) -> Result<Option<Summary>> {
        let sessions = self.sessions(&[task]).await?.into_iter().map(|entry| entry.summary);
        Ok(sessions.rev().find(|summary| summary.was_prepared() && summary.seal.is_some()))
    }

    /// The ids of the sessions of these tasks, and of the trees that they are the roots of.
    pub async fn session_ids(self, tasks: &[TaskId]) -> Result<Vec<SessionId>> {
        let tasks = serde_json::to_string(tasks)?;
        let sql = "SELECT id FROM sessions WHERE task IN (SELECT value FROM json_each(?1))
                   OR root IN (SELECT value FROM json_each(?1))";
        self.0.with(move |connection| keys(connection, sql, [&tasks])).await
    }

    /// Oldest first. Some may be among them that `failed` does not want, or that have just ended.
    pub async fn ids(self, filter: TaskFilter) -> Result<Vec<TaskId>> {
        let sql = "SELECT task FROM sessions WHERE task IN (
                       SELECT task FROM sessions
                       WHERE (ended IS NULL OR ended >= ?1) AND (?2 IS NULL OR profile = ?2)
                           AND (NOT ?3 OR outcome NOT IN ('success', 'nothing_ready', 'parked'))
                       UNION ALL
                       SELECT task FROM sessions
                       WHERE entry ->> '$.publication.status' IN ('waiting', 'pushing', 'failed')
                           AND entry ->> '$.publication.delay' IS NOT NULL
                           AND (?2 IS NULL OR profile = ?2)
                   ) GROUP BY task ORDER BY min(position)";
        let earliest_end = match filter.since {
            Some(since) => since.micros(),
            None if filter.all || filter.failed => i64::MIN,
            None => i64::MAX,
        };
        let profile = filter.profile.map(|profile| profile.to_string());
        let query = move |connection: &Connection| {
            keys(connection, sql, params![earliest_end, profile, filter.failed])
        };
        self.0.with(query).await
    }

    /// The sessions of the tasks that a backlog has begun with one of these keys.
    pub async fn with_keys(self, backlog_keys: &[&str]) -> Result<Vec<Entry>> {
        let backlog_keys = serde_json::to_string(backlog_keys)?;
        let clauses = "
            WHERE work_unit IN (SELECT value FROM json_each(?)) AND CASE WHEN json_valid(entry) THEN
                coalesce(entry ->> '$.summary.origin', entry ->> '$.summary.trigger') = 'backlog'
            END ORDER BY position";
        self.0.readable(move |connection| select(connection, clauses, [&backlog_keys])).await
    }

    /// Whether a task that the profile's schedule has started waits, for anything but a person.
    pub async fn has_parked_fire(self, profile: &ProfileName) -> Result<bool> {
        let sql = "
            SELECT EXISTS (SELECT 1 FROM sessions INDEXED BY sessions_hidden
            WHERE held IS NOT NULL AND previous IS NOT NULL AND profile = ?
                AND CASE WHEN json_valid(entry) THEN
                    entry ->> '$.summary.origin' = 'schedule'
                    AND entry ->> '$.hold.wait.kind' NOT IN ('answer', 'review')
                END)";
        let profile = profile.to_string();
        let query = move |connection: &Connection| {
            Ok(connection.query_row(sql, [&profile], |row| row.get(0))?)
        };
        self.0.with(query).await
    }

    /// The held sessions whose time has come or whose tasks have come far enough. With `changed`,
    /// only those tasks are taken to have changed.
    pub async fn ready(
        self,
        changed: Option<Vec<TaskId>>,
        now: Timestamp,
    ) -> Result<Vec<SessionId>> {
        let query = move |connection: &Connection| {
            let due = holds::due(connection, now)?;
            Ok([due, holds::ready(connection, changed.as_deref())?].concat())
        };
        self.0.with(query).await
    }

    /// When the next hold ends by itself.
    pub async fn next_due(self, now: Timestamp) -> Result<Option<Timestamp>> {
        self.0.with(move |connection| holds::next_due(connection, now)).await
    }

    /// The held sessions that wait for any of these.
    pub async fn waiting_for(self, tasks: &[TaskId]) -> Result<Vec<SessionId>> {
        let tasks = serde_json::to_string(tasks)?;
        self.0.with(move |connection| holds::waiting_for(connection, &tasks)).await
    }

    /// The oldest sealed sessions whose tasks are parked for an answer.
    pub async fn asking(self, limit: u32) -> Result<Vec<Entry>> {
        let clauses = "
            WHERE id IN (
                SELECT previous FROM sessions INDEXED BY sessions_hidden
                WHERE held IS NOT NULL AND previous IS NOT NULL
                    AND CASE WHEN json_valid(entry) THEN entry ->> '$.hold.wait.kind' = 'answer' END
                ORDER BY position LIMIT ?
            ) ORDER BY position";
        self.0.readable(move |connection| select(connection, clauses, [limit])).await
    }

    pub async fn concerns(self) -> Result<Vec<Concern>> {
        let reporter = self.0.reporter();
        self.0.with(move |connection| concerns::all(connection, &reporter)).await
    }
}
