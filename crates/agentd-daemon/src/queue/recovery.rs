//! Takes up what the last daemon left unfinished.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;

use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_gateway::Gateway;
use anyhow::Result;
use futures_util::TryStreamExt;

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

        let mut ids = self.ledger.unreadable_unfinished().to_vec();
        let mut started = Vec::new();
        let mut queued = Vec::new();
        let mut pages = pin!(self.ledger.unfinished().await?);
        while let Some(page) = pages.try_next().await? {
            for mut entry in page {
                ids.push(entry.summary.session_id);
                if entry.phase != Phase::Queued {
                    self.recover_seal(&mut entry)?;
                    started.push(entry);
                } else if entry.hold.is_none() || self.release_if_stopped(&entry).await? {
                    queued.push(self.queue.claim(&entry));
                }
            }
        }

        self.discard_other_folders(ids)?;
        self.queue.adopt(started, queued);
        Ok(())
    }

    /// The last daemon was killed in the middle of stopping it.
    async fn release_if_stopped(&self, held: &Entry) -> Result<bool> {
        let is_stopped = self.queue.requests.stopped_by(held.summary.session_id).is_some();
        if is_stopped {
            self.ledger.put(vec![Entry { hold: None, ..held.clone() }]).await?;
        }
        Ok(is_stopped)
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

    fn discard_other_folders(&self, ids: Vec<SessionId>) -> std::io::Result<()> {
        let wanted: HashSet<_> = ids.into_iter().map(|id| self.state.session(id).0).collect();
        self.state.discard_all_in(&self.state.sessions(), |folder| !wanted.contains(folder))
    }
}
