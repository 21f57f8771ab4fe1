//! Deletes old records on request or by `keep_records`, and keeps the cache within its bounds.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::names::SessionId;
use agentd_core::publish::Status;
use agentd_core::units::Timestamp;
use agentd_git::Cache;
use agentd_host::blocking;
use agentd_protocol::api::Filter;
use anyhow::{Result, ensure};
use futures_util::TryStreamExt;

use super::reserves::Reserves;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::store::ledger::{Entry, Ledger, TaskIndex};
use crate::store::mailboxes::Mailboxes;
use crate::store::records::Records;
use crate::store::requests::Requests;
use crate::store::state_dir::StateDir;

const PERIOD: Duration = Duration::from_secs(3600);

pub struct Retention {
    pub config: CurrentConfig,
    pub state: StateDir,
    pub records: Arc<Records>,
    pub ledger: Ledger,
    pub requests: Arc<Requests>,
    pub mailboxes: Arc<Mailboxes>,
    pub cache: Arc<Cache>,
    pub reserves: Arc<Reserves>,
}

impl Retention {
    pub async fn run(self: Arc<Self>) {
        let mut config = self.config.subscribe();
        loop {
            let keep = config.borrow_and_update().daemon.keep_records;
            if let Err(error) = self.pass(keep).await {
                let cause = format!("{error:#}");
                tracing::warn!(
                    event = "retention.failed",
                    cause,
                    "cannot delete old records or caches"
                );
            }
            self.state.empty_trash().await;

            let pause = keep.unwrap_or(PERIOD).clamp(Duration::from_secs(1), PERIOD);
            let _ = tokio::time::timeout(pause, config.changed()).await;
        }
    }

    async fn pass(&self, keep: Option<Duration>) -> Result<()> {
        if let Some(keep) = keep {
            self.prune(now().minus(keep), "keep_records".into()).await?;
        }
        self.trim_cache().await
    }

    async fn trim_cache(&self) -> Result<()> {
        let (cache, trash) = (Arc::clone(&self.cache), self.state.trash());
        let mut upkeep = blocking(move || cache.trim(&trash)).await?;
        if !upkeep.is_due() {
            return Ok(());
        }

        let all = Filter { all: true, ..Filter::default() };
        let mut pages = std::pin::pin!(self.ledger.pages(all).await?);
        while let Some(page) = pages.try_next().await? {
            for entry in &page {
                upkeep.keep_start_of(&entry.summary);
            }
        }
        ensure!(
            !self.ledger.has_met_unreadable_session(),
            "a session cannot be read, so nothing says which commits its work needs; mend it, and \
             restart the daemon"
        );
        self.cache.finish_trim(upkeep, &self.state.trash()).await
    }

    /// The sealed sessions that ended before `time`, but for those that are still needed.
    pub async fn prunable(&self, time: Timestamp) -> Result<HashSet<SessionId>> {
        let mut ids: HashSet<_> = self.ledger.ended_before(time).await?.into_iter().collect();
        for needed in self.needed_by_open_tasks().await? {
            ids.remove(&needed);
        }
        for entry in self.ledger.unpublished().await? {
            let is_open = |status| matches!(status, Status::Waiting { .. } | Status::Pushing);
            if entry.publication.is_some_and(|push| is_open(push.status)) {
                ids.remove(&entry.summary.session_id);
            }
        }
        // A daily budget is recalled from today's records.
        let today = Filter { since: Some(now().start_of_day()), ..Filter::default() };
        for summary in self.ledger.list(today).await?.into_iter().map(|entry| entry.summary) {
            if summary.budget.daily_usd.is_some() {
                ids.remove(&summary.session_id);
            }
        }
        Ok(ids)
    }

    /// The sessions of their whole trees and of their predecessors, and those that they fork from.
    async fn needed_by_open_tasks(&self) -> Result<Vec<SessionId>> {
        let mut needed = Vec::new();
        let mut pages = std::pin::pin!(self.ledger.unfinished().await?);
        while let Some(page) = pages.try_next().await? {
            let mut tasks = Vec::new();
            for Entry { summary, .. } in page {
                tasks.push(summary.root());
                tasks.extend(&summary.task.after);
                needed.extend(summary.task.handover.as_ref().map(|handover| handover.session_id));
                let lineage = self.ledger.lineage(summary.parent).await?;
                needed.extend(lineage.into_iter().map(|(id, _)| id));
            }
            needed.extend(TaskIndex(&self.ledger).session_ids(&tasks).await?);
        }
        Ok(needed)
    }

    /// Returns the number of records deleted.
    pub async fn prune(&self, ended_before: Timestamp, by: String) -> Result<usize> {
        if self.prunable(ended_before).await?.is_empty() {
            return Ok(0);
        }

        // No task may be woken from a record that is about to go.
        let _turn = self.requests.turn.lock().await;
        let ids = self.prunable(ended_before).await?;
        self.reserves.make_room();
        let (records, signer) = (Arc::clone(&self.records), by.clone());
        let pruned = blocking(move || {
            let mut links = records.chain.links()?;
            links.retain(|link| ids.contains(&link.session_id));
            records.chain.prune(&links, &signer, now())?;
            anyhow::Ok(links.iter().map(|link| link.session_id).collect::<Vec<_>>())
        });
        let pruned = pruned.await?;
        for id in &pruned {
            self.state.discard(&self.state.kept_checkout(*id))?;
            self.mailboxes.forget(*id)?;
        }
        let records = pruned.len();
        self.ledger.forget(pruned).await?;
        crate::memory::note_work();
        tracing::info!(event = "audit.pruned", records, by, "records pruned");
        Ok(records)
    }
}
