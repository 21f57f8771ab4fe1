//! Pushes a sealed session's work to a branch of its own, from the host.

use std::sync::Arc;

use agentd_core::names::SessionId;
use agentd_core::publish::{Publication, Publish, Status};
use agentd_core::summary::Summary;
use agentd_gateway::Gateway;
use agentd_git::Cache;
use agentd_protocol::api::{Approval, ApprovalSubject};
use anyhow::{Context, Result};
use tokio::sync::Mutex;

use crate::background::keep_trying;
use crate::config::CurrentConfig;
use crate::credentials;
use crate::logging::session_span;
use crate::notify::Notifier;
use crate::refusal::Refusal;
use crate::store::ledger::{Entry, Ledger};
use crate::store::records::Records;

fn approval_for(entry: &Entry) -> Option<Approval> {
    let Publication { branch, commit, status: Status::Waiting { number }, .. } =
        entry.publication.clone()?
    else {
        return None;
    };
    let Summary { session_id, profile, .. } = entry.summary.clone();
    Some(Approval {
        number,
        session_id,
        profile,
        subject: ApprovalSubject::Publish { branch, commit },
    })
}

pub struct Publisher {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub cache: Arc<Cache>,
    /// It numbers every kind of approval.
    pub gateway: Arc<Gateway>,
    pub notifier: Arc<Notifier>,
    /// One decision at a time, so that none is made twice.
    pub deciding: Mutex<()>,
}

impl Publisher {
    /// What is to become of the work of a session that has just been sealed.
    pub async fn plan(&self, summary: &Summary) -> Option<Publication> {
        if summary.publish == Publish::Never {
            return None;
        }
        let mut publication = Publication::of(summary)?;
        if Publication::needs_approval(summary) && publication.status == Status::Pushing {
            let number = self.gateway.approvals.next_number().await;
            publication.status = Status::Waiting { number };
        }
        Some(publication)
    }

    pub async fn waiting(&self) -> Result<Vec<Approval>> {
        Ok(self.ledger.unpublished().await?.iter().filter_map(approval_for).collect())
    }

    /// `None` if no push waits under that number.
    pub async fn answer(
        self: &Arc<Self>,
        number: u64,
        approved: bool,
        uid: u32,
    ) -> Result<Option<Approval>> {
        let turn = self.deciding.lock().await;
        let waiting = self.ledger.unpublished().await?;
        let found = waiting.into_iter().find_map(|entry| {
            Some((approval_for(&entry).filter(|approval| approval.number == number)?, entry))
        });
        let Some((approval, entry)) = found else { return Ok(None) };
        let entry = self
            .mark(entry, if approved { Status::Pushing } else { Status::Denied }, Some(uid))
            .await?;
        drop(turn);
        self.push_to_the_end(entry).await?;
        Ok(Some(approval))
    }

    /// Tries a failed push again, or makes one whose state was lost with the ledger.
    pub async fn push_again(self: &Arc<Self>, id: SessionId, uid: u32) -> Result<Entry, Refusal> {
        let turn = self.deciding.lock().await;
        let mut entry = self.ledger.get(id).await?.context("the session is gone")?;
        let mut publication = entry.publication.clone();
        if publication.is_none() && entry.summary.seal.is_some() {
            publication = self.plan(&entry.summary).await;
        }
        let nothing = || {
            Refusal::Invalid(format!(
                "session {id} has nothing to publish; that takes a success with changes, and \
                 publish in its profile"
            ))
        };
        let publication = publication.ok_or_else(nothing)?;
        let status = match publication.status.clone() {
            Status::Failed { .. } => Status::Pushing,
            _ if entry.publication.is_some() => return Ok(entry),
            status => status,
        };
        entry.publication = Some(publication);
        let entry = self.mark(entry, status, Some(uid)).await?;
        drop(turn);
        Ok(self.push_to_the_end(entry).await?)
    }

    /// Takes a failed push off the list of what waits, as if it had been denied.
    pub async fn give_up(&self, id: SessionId, uid: u32) -> Result<Entry, Refusal> {
        let _turn = self.deciding.lock().await;
        let entry = self.ledger.get(id).await?.context("the session is gone")?;
        if !matches!(entry.publication, Some(Publication { status: Status::Failed { .. }, .. })) {
            return Err(Refusal::Invalid(format!(
                "session {id} has no failed push; agentd show says how its push stands"
            )));
        }
        Ok(self.mark(entry, Status::Denied, Some(uid)).await?)
    }

    pub async fn finish_interrupted_pushes(self: Arc<Self>) {
        for entry in keep_trying(|| self.ledger.unpublished()).await.unwrap_or_default() {
            let _ = self.push(entry).await;
        }
    }

    /// Does nothing unless the entry says that a push is due. Repeating one is harmless.
    pub async fn push(&self, entry: Entry) -> Result<Entry> {
        let Some(publication @ Publication { status: Status::Pushing, .. }) = &entry.publication
        else {
            return Ok(entry);
        };
        let span = session_span(&entry.summary);
        let status = match self.try_push(&entry.summary, publication).await {
            Ok(()) => {
                let branch = &publication.branch;
                tracing::info!(parent: &span, event = "publish.pushed", branch, "work published");
                Status::Published
            }
            Err(error) => {
                let reason = format!("{error:#}");
                tracing::error!(parent: &span, event = "publish.failed", reason, "the push failed");
                Status::Failed { reason }
            }
        };
        keep_trying(|| self.mark(entry.clone(), status.clone(), publication.uid)).await
    }

    /// In a task of its own, because a client that vanishes must not stop a push half way.
    async fn push_to_the_end(self: &Arc<Self>, entry: Entry) -> Result<Entry> {
        let publisher = Arc::clone(self);
        let pushing = tokio::spawn(async move { publisher.push(entry).await });
        pushing.await.context("the push was cut short")?
    }

    async fn try_push(
        &self,
        summary: &Summary,
        Publication { commit, branch, .. }: &Publication,
    ) -> Result<()> {
        self.records.verify(summary).await?;
        let config = self.config.get();
        let profile = config.profile(summary.profile.as_str()).map_err(anyhow::Error::msg)?;
        let lease =
            self.cache.lease(&profile.name, credentials::remote(profile, &summary.repo_url)?)?;
        let base = summary.commit.as_ref().and_then(|commit| commit.parse().ok());
        lease.publish(&self.records.of(summary).bundle(), base.as_ref(), commit, branch).await
    }

    async fn mark(&self, mut entry: Entry, status: Status, uid: Option<u32>) -> Result<Entry> {
        entry.publication =
            entry.publication.map(|publication| Publication { status, uid, ..publication });
        self.ledger
            .put_with_notices(vec![entry.clone()], self.notifier.about_publication(&entry))
            .await?;
        self.notifier.wake();
        Ok(entry)
    }
}
