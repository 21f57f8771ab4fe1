//! Notices that have not been delivered yet.

use agentd_core::notice::Occasion;
use agentd_core::publish::Status;
use agentd_core::units::Timestamp;
use agentd_protocol::notice::Notice;
use anyhow::Result;
use rusqlite::{Connection, params};

use super::queries::json_rows;
use super::{Entry, Ledger};

pub struct OutboxItem {
    pub receiver: String,
    pub place: usize,
    pub notice: Notice,
}

/// A letter that only repeats a trouble is dropped, so that a failing profile floods nobody.
pub(super) fn post(
    connection: &Connection,
    OutboxItem { receiver, place, notice }: &OutboxItem,
) -> Result<()> {
    if let Some(trouble) = notice.trouble() {
        let today = crate::now().start_of_day().micros();
        connection.execute("DELETE FROM told WHERE day != ?", [today])?;
        let told = params![
            notice.session.summary.profile.as_str(),
            notice.event.to_string(),
            receiver,
            trouble,
            today
        ];
        if connection.execute("INSERT OR IGNORE INTO told VALUES (?, ?, ?, ?, ?)", told)? == 0 {
            return Ok(());
        }
    }
    let row =
        params![receiver, *place as i64, crate::now().micros(), serde_json::to_string(notice)?];
    Ok(connection
        .execute("INSERT INTO outbox (receiver, place, queued, notice) VALUES (?, ?, ?, ?)", row)
        .map(drop)?)
}

/// After something has gone well, the same trouble is news again.
pub(super) fn note_recovery(
    connection: &Connection,
    Entry { summary, publication, .. }: &Entry,
) -> Result<()> {
    let ended_well = summary.seal.is_some()
        && summary.result.as_ref().is_some_and(|result| !result.ending.outcome.is_failure());
    let was_pushed =
        publication.as_ref().is_some_and(|publication| publication.status == Status::Published);
    for (_, event) in [(ended_well, Occasion::Failure), (was_pushed, Occasion::PublishFailed)]
        .into_iter()
        .filter(|(is_mended, _)| *is_mended)
    {
        connection.execute(
            "DELETE FROM told WHERE profile = ? AND event = ?",
            [summary.profile.as_str(), &event.to_string()],
        )?;
    }
    Ok(())
}

impl Ledger {
    /// The next letter for the receiver at `place` among `receivers`, with its position. That
    /// includes those for a receiver that stood there before its settings were mended.
    pub async fn next_notice(
        &self,
        receivers: &[String],
        place: usize,
    ) -> Result<Option<(i64, Notice)>> {
        let (own, all) = (receivers[place].clone(), serde_json::to_string(receivers)?);
        // One that a receiver will never take must not hold up the others.
        let sql = "SELECT json_array(position, json(notice)) FROM outbox
                   WHERE receiver = ?1 OR (place = ?2 AND receiver NOT IN (SELECT value FROM \
                   json_each(?3)))
                   ORDER BY attempts, position LIMIT 1";
        Ok(self
            .with(move |connection| json_rows(connection, sql, params![own, place as i64, all]))
            .await?
            .pop())
    }

    pub async fn settle_notice(&self, position: i64, was_delivered: bool) -> Result<()> {
        let sql = if was_delivered {
            "DELETE FROM outbox WHERE position = ?"
        } else {
            "UPDATE outbox SET attempts = attempts + 1 WHERE position = ?"
        };
        self.with(move |connection| Ok(connection.execute(sql, [position]).map(drop)?)).await
    }

    /// Returns how many there were.
    pub async fn drop_notices_before(&self, time: Timestamp) -> Result<usize> {
        self.with(move |connection| {
            Ok(connection.execute("DELETE FROM outbox WHERE queued < ?", [time.micros()])?)
        })
        .await
    }
}
