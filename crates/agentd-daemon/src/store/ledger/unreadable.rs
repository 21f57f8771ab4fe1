//! Rows that do not parse.

use std::collections::HashSet;
use std::sync::Mutex;

use agentd_core::names::SessionId;

#[derive(Debug, thiserror::Error)]
#[error("session {id} cannot be read: {cause}")]
pub struct UnreadableSession {
    pub id: SessionId,
    pub cause: String,
}

/// Logs each unreadable row once, however often it is met.
#[derive(Default)]
pub struct Reporter {
    sessions: Mutex<HashSet<SessionId>>,
    rows: Mutex<HashSet<(String, i64)>>,
}

impl Reporter {
    pub fn session(&self, UnreadableSession { id, cause }: &UnreadableSession) {
        if self.sessions.lock().unwrap().insert(*id) {
            tracing::error!(
                event = "ledger.unreadable", session_id = %id, cause,
                "a session cannot be read; it is kept, and left out of lists"
            );
        }
    }

    pub fn row(&self, table: &str, position: i64, cause: &serde_json::Error) {
        if self.rows.lock().unwrap().insert((table.into(), position)) {
            tracing::error!(
                event = "ledger.unreadable", table, position, %cause,
                "a row cannot be read; it is kept, and passed over"
            );
        }
    }

    pub fn has_reported_session(&self) -> bool {
        !self.sessions.lock().unwrap().is_empty()
    }
}
