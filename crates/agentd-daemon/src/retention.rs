//! Deletes old records on request or by `keep_records`, and keeps the cache within its bounds.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::units::Timestamp;
use agentd_host::blocking;
use agentd_protocol::api::Filter;
use anyhow::Result;
use futures_util::TryStreamExt;

use super::Daemon;
use crate::now;

const PERIOD: Duration = Duration::from_secs(3600);

pub async fn run(daemon: Arc<Daemon>) {
    let mut config = daemon.config.subscribe();
    loop {
        let keep = config.borrow_and_update().daemon.keep_records;
        let pass = async {
            if let Some(keep) = keep {
                daemon.prune(now().minus(keep), "keep_records".into()).await?;
            }
            daemon.trim_cache().await
        };
        if let Err(error) = pass.await {
            tracing::warn!(
                event = "retention.failed",
                cause = format!("{error:#}"),
                "cannot delete old records or caches"
            );
        }
        daemon.state.empty_trash().await;
        let _ = tokio::time::timeout(
            keep.unwrap_or(PERIOD).clamp(Duration::from_secs(1), PERIOD),
            config.changed(),
        )
        .await;
    }
}

impl Daemon {
    async fn trim_cache(self: &Arc<Self>) -> Result<()> {
        let daemon = Arc::clone(self);
        let mut upkeep = blocking(move || daemon.cache.trim(&daemon.state.trash())).await?;
        if !upkeep.is_due() {
            return Ok(());
        }

        let all = Filter { all: true, ..Filter::default() };
        let mut pages = std::pin::pin!(self.ledger.pages(all).await?);
        while let Some(page) = pages.try_next().await? {
            page.iter().for_each(|entry| upkeep.keep_start_of(&entry.summary));
        }
        self.cache.finish_trim(upkeep, &self.state.trash()).await
    }

    /// The sealed sessions that ended before `time`, but for those that are still needed.
    pub(super) async fn prunable(
        &self,
        time: Timestamp,
    ) -> Result<HashSet<agentd_core::names::SessionId>> {
        let mut ids: HashSet<_> = self.ledger.ended_before(time).await?.into_iter().collect();
        for entry in self.ledger.unfinished().await? {
            for (needed, _) in self.ledger.lineage(entry.summary.parent).await? {
                ids.remove(&needed);
            }
        }
        for approval in self.pushes_to_approve().await? {
            ids.remove(&approval.session_id);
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

    /// Returns the number of records deleted.
    pub(super) async fn prune(
        self: &Arc<Self>,
        ended_before: Timestamp,
        by: String,
    ) -> Result<usize> {
        let ids = self.prunable(ended_before).await?;
        if ids.is_empty() {
            return Ok(0);
        }
        self.reserves.make_room();
        let (daemon, signer) = (Arc::clone(self), by.clone());
        let pruned = blocking(move || {
            let mut links = daemon.chain.links()?;
            links.retain(|link| ids.contains(&link.session_id));
            daemon.chain.prune(&links, &signer, now())?;
            anyhow::Ok(links.iter().map(|link| link.session_id).collect::<Vec<_>>())
        });
        let pruned = pruned.await?;
        pruned.iter().try_for_each(|id| self.state.discard(&self.state.kept_checkout(*id)))?;
        let records = pruned.len();
        self.ledger.forget(pruned).await?;
        crate::memory::note_work();
        tracing::info!(event = "audit.pruned", records, by, "records pruned");
        Ok(records)
    }
}
