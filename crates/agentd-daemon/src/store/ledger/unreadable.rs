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
    reported: Mutex<HashSet<String>>,
}

impl Reporter {
    pub fn session(&self, UnreadableSession { id, cause }: &UnreadableSession) {
        if self.is_new(id.to_string()) {
            tracing::error!(
                event = "ledger.unreadable", session_id = %id, cause,
                "a session cannot be read; it is kept, and left out of lists"
            );
        }
    }

    pub fn row(&self, table: &str, position: i64, cause: &serde_json::Error) {
        if self.is_new(format!("{table} {position}")) {
            tracing::error!(
                event = "ledger.unreadable", table, position, %cause,
                "a row cannot be read; it is kept, and passed over"
            );
        }
    }

    fn is_new(&self, row: String) -> bool {
        self.reported.lock().unwrap().insert(row)
    }
}
