//! Questions to the ledger, and its small tables.

use std::collections::HashMap;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use agentd_protocol::api::{Filter, SkippedFire, Spending};
use anyhow::Result;
use chrono::{DateTime, NaiveDate, Utc};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use rusqlite::types::Value;
use rusqlite::{Connection, Params, params, params_from_iter};
use serde::de::DeserializeOwned;

use super::{Entry, Ledger};

const SKIPPED_FIRES_KEPT: u32 = 1000;
const PAGE_ENTRIES: usize = 200;

/// The rows of a query whose only column is JSON.
pub(super) fn json_rows<T: DeserializeOwned>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<Vec<T>> {
    let mut statement = connection.prepare_cached(sql)?;
    let rows = statement
        .query_and_then(params, |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?;
    rows.collect()
}

pub(super) fn unfinished(connection: &Connection) -> Result<Vec<Entry>> {
    json_rows(connection, "SELECT entry FROM sessions WHERE ended IS NULL ORDER BY position", [])
}

impl Ledger {
    /// Up to two entries whose id starts with `prefix`, or the newest for `last`.
    pub async fn matching(&self, prefix: &str) -> Result<Vec<Entry>> {
        let prefix = prefix.trim().to_lowercase();
        self.with(move |connection| match prefix.as_str() {
            "" => Ok(Vec::new()),
            "last" => json_rows(
                connection,
                "SELECT entry FROM sessions ORDER BY position DESC LIMIT 1",
                [],
            ),
            _ => json_rows(
                connection,
                "SELECT entry FROM sessions WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2",
                [&prefix],
            ),
        })
        .await
    }

    pub async fn get(&self, id: SessionId) -> Result<Option<Entry>> {
        Ok(self.matching(&id.to_string()).await?.pop())
    }

    /// From `parent` back to the session that holds the work to carry on: a resume that never got
    /// to run holds none. `None` stands for a record that is gone.
    pub async fn lineage(
        &self,
        mut parent: Option<SessionId>,
    ) -> Result<Vec<(SessionId, Option<Summary>)>> {
        let mut lineage = Vec::new();
        while let Some(id) = parent {
            let summary = self.get(id).await?.map(|entry| entry.summary);
            parent = summary.as_ref().filter(|it| !it.was_prepared()).and_then(|it| it.parent);
            lineage.push((id, summary));
        }
        Ok(lineage)
    }

    /// Oldest first.
    pub async fn list(&self, filter: Filter) -> Result<Vec<Entry>> {
        self.pages(filter).await?.try_concat().await
    }

    /// Like `list`, a little at a time, so that a long history holds up no session and takes no
    /// memory.
    pub async fn pages(
        &self,
        filter: Filter,
    ) -> Result<impl Stream<Item = Result<Vec<Entry>>> + use<>> {
        let (ledger, ids) = (self.clone(), self.ids(filter).await?);
        let pages: Vec<String> =
            ids.chunks(PAGE_ENTRIES).rev().map(serde_json::to_string).collect::<Result<_, _>>()?;
        let sql = "SELECT entry FROM sessions WHERE id IN (SELECT value FROM json_each(?))
                   ORDER BY position";
        Ok(stream::iter(pages).then(move |page| {
            let ledger = ledger.clone();
            async move { ledger.with(move |connection| json_rows(connection, sql, [&page])).await }
        }))
    }

    /// Newest first.
    async fn ids(&self, filter: Filter) -> Result<Vec<SessionId>> {
        let Filter { all, profile, outcome, since, before, limit } = filter;
        let conditions: Vec<(&str, Value)> = [
            profile.map(|profile| ("profile = ?", profile.to_string().into())),
            outcome.map(|outcome| ("outcome = ?", outcome.to_string().into())),
            since.map(|since| {
                (
                    "position IN (SELECT position FROM sessions WHERE ended IS NULL OR ended >= ?)",
                    since.micros().into(),
                )
            }),
            before.map(|id| {
                ("position < (SELECT position FROM sessions WHERE id = ?)", id.to_string().into())
            }),
            (!all && outcome.is_none() && since.is_none()).then_some(("ended IS ?", Value::Null)),
        ]
        .into_iter()
        .flatten()
        .collect();
        let clauses: String =
            conditions.iter().map(|(clause, _)| format!(" AND {clause}")).collect();
        let sql = format!(
            "SELECT json_quote(id) FROM sessions WHERE true{clauses} ORDER BY position DESC LIMIT {}",
            limit.map_or(-1, i64::from)
        );
        self.with(move |connection| {
            json_rows(connection, &sql, params_from_iter(conditions.iter().map(|(_, value)| value)))
        })
        .await
    }

    /// The commit of the last success with the same profile, repository and ref as `like`.
    pub async fn last_successful_commit(&self, like: &Summary) -> Result<Option<String>> {
        let like = like.clone();
        let sql = "SELECT entry FROM sessions WHERE profile = ? AND outcome = 'success'
                   AND entry ->> '$.summary.repo_url' = ? AND entry ->> '$.summary.ref' IS ?
                   ORDER BY position DESC LIMIT 1";
        let found = self.with(move |connection| {
            json_rows::<Entry>(
                connection,
                sql,
                params![
                    like.profile.as_str(),
                    like.repo_url.as_str(),
                    like.git_ref.as_ref().map(|name| name.as_str())
                ],
            )
        });
        Ok(found.await?.pop().and_then(|entry| entry.summary.commit))
    }

    /// The sessions whose push waits for approval, is under way or has failed.
    pub async fn unpublished(&self) -> Result<Vec<Entry>> {
        let sql = "SELECT entry FROM sessions
                   WHERE entry ->> '$.publication.status' IN ('waiting', 'pushing', 'failed') \
                   ORDER BY position";
        self.with(|connection| json_rows(connection, sql, [])).await
    }

    pub async fn ended_before(&self, time: Timestamp) -> Result<Vec<SessionId>> {
        self.with(move |connection| {
            json_rows(
                connection,
                "SELECT json_quote(id) FROM sessions WHERE ended < ?",
                [time.micros()],
            )
        })
        .await
    }

    pub async fn forget(&self, ids: Vec<SessionId>) -> Result<()> {
        let ids = serde_json::to_string(&ids)?;
        self.with(move |connection| {
            let transaction = connection.transaction()?;
            for table in ["sessions", "spending"] {
                let sql =
                    format!("DELETE FROM {table} WHERE id IN (SELECT value FROM json_each(?))");
                transaction.execute(&sql, [&ids])?;
            }
            Ok(transaction.commit()?)
        })
        .await
    }

    pub async fn spending(&self, since: NaiveDate) -> Result<Vec<Spending>> {
        let sql = "SELECT json_object('day', day, 'profile', profile, 'usd', total(usd),
                                      'tokens', CAST(total(tokens) AS INTEGER))
                   FROM spending WHERE day >= ? GROUP BY day, profile";
        self.with(move |connection| json_rows(connection, sql, [since.to_string()])).await
    }

    pub async fn last_fires(&self) -> Result<HashMap<ProfileName, DateTime<Utc>>> {
        let rows = self.with(|connection| {
            json_rows::<(ProfileName, i64)>(
                connection,
                "SELECT json_array(profile, time) FROM last_fires",
                [],
            )
        });
        Ok(rows
            .await?
            .into_iter()
            .filter_map(|(profile, time)| Some((profile, DateTime::from_timestamp_micros(time)?)))
            .collect())
    }

    pub async fn note_fires(&self, fires: Vec<(ProfileName, DateTime<Utc>)>) -> Result<()> {
        self.with(move |connection| {
            let transaction = connection.transaction()?;
            for (profile, time) in &fires {
                transaction.execute(
                    "REPLACE INTO last_fires VALUES (?, ?)",
                    params![profile.as_str(), time.timestamp_micros()],
                )?;
            }
            Ok(transaction.commit()?)
        })
        .await
    }

    pub async fn note_skipped(&self, fire: SkippedFire) -> Result<()> {
        self.with(move |connection| {
            let transaction = connection.transaction()?;
            transaction.execute(
                "INSERT INTO skipped_fires (fire) VALUES (?)",
                [serde_json::to_string(&fire)?],
            )?;
            transaction.execute(
                "DELETE FROM skipped_fires WHERE position <= last_insert_rowid() - ?",
                [SKIPPED_FIRES_KEPT],
            )?;
            Ok(transaction.commit()?)
        })
        .await
    }

    /// Oldest first.
    pub async fn skipped(&self) -> Result<Vec<SkippedFire>> {
        self.with(|connection| {
            json_rows(connection, "SELECT fire FROM skipped_fires ORDER BY position", [])
        })
        .await
    }
}
