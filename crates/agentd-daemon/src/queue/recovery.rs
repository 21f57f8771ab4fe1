//! Takes up what the last daemon left unfinished.

use std::collections::HashSet;
use std::sync::Arc;

use agentd_core::lifecycle::Phase;
use agentd_gateway::Gateway;
use anyhow::Result;

use super::dispatcher::Queue;
use crate::clock::now;
use crate::store::ledger::{Entry, Ledger};
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

pub struct Recovery {
    pub state: StateDir,
    pub records: Arc<Records>,
    pub ledger: Ledger,
    pub gateway: Arc<Gateway>,
    pub queue: Arc<Queue>,
}

impl Recovery {
    pub async fn run(&self) -> Result<()> {
        self.recall_spending().await?;

        let mut unfinished = self.ledger.unfinished().await?;
        for entry in &mut unfinished {
            self.recover_seal(entry)?;
        }
        self.discard_other_folders(&unfinished)?;
        self.queue.adopt(unfinished);
        Ok(())
    }

    /// Today's sealed sessions. The unfinished ones recall their own.
    async fn recall_spending(&self) -> Result<()> {
        for spent in self.ledger.spending(now().utc().date_naive()).await? {
            self.gateway.note_spending(&spent.profile, spent.day, spent.usd);
        }
        Ok(())
    }

    /// A seal that is not in the chain's log yet must get there before any new one.
    fn recover_seal(&self, entry: &mut Entry) -> Result<()> {
        if let Some(sealed) = self.records.chain.recover(&self.records.of(&entry.summary))? {
            if let Some(result) = &sealed.result {
                entry.phase = Phase::Ended(result.ending.clone());
            }
            entry.summary = sealed;
        }
        Ok(())
    }

    fn discard_other_folders(&self, unfinished: &[Entry]) -> std::io::Result<()> {
        let mut ids = self.ledger.unreadable_unfinished().to_vec();
        ids.extend(unfinished.iter().map(|entry| entry.summary.session_id));

        let wanted: HashSet<_> = ids.into_iter().map(|id| self.state.session(id).0).collect();
        self.state.discard_all_in(&self.state.sessions(), |folder| !wanted.contains(folder))
    }
}
