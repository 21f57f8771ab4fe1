//! What is written to the ledger in one transaction.

use agentd_core::concern::Concern;
use agentd_core::names::SessionId;
use anyhow::Result;
use rusqlite::Connection;
use uuid::Uuid;

use super::entry::Entry;
use super::outbox::{self, OutboxItem};
use super::{concerns, sessions};
use crate::clock::now;

/// The notices and concerns that tell of a change are stored with it, so that no crash loses them.
#[derive(Default)]
pub struct Change {
    /// Each is added or replaced.
    pub entries: Vec<Entry>,
    /// Held sessions that will never start.
    pub dropped: Vec<SessionId>,
    pub notices: Vec<OutboxItem>,
    /// Each is added or replaced.
    pub concerns: Vec<Concern>,
    pub settled_concerns: Vec<Uuid>,
}

impl Change {
    pub fn of(entries: Vec<Entry>) -> Self {
        Self { entries, ..Self::default() }
    }

    pub(super) fn write(&self, connection: &Connection) -> Result<()> {
        let transaction = connection.unchecked_transaction()?;
        if !self.dropped.is_empty() {
            sessions::delete(&transaction, &self.dropped)?;
        }
        for entry in &self.entries {
            sessions::put(&transaction, entry)?;
            outbox::note_recovery(&transaction, entry)?;
        }
        for notice in &self.notices {
            outbox::add(&transaction, notice, now())?;
        }
        for concern in &self.concerns {
            concerns::put(&transaction, concern)?;
        }
        for id in &self.settled_concerns {
            concerns::delete(&transaction, *id)?;
        }
        Ok(transaction.commit()?)
    }
}
