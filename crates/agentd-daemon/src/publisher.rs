//! Pushes a sealed session's work to a branch of its own, from the host.

use std::sync::Arc;

use agentd_core::names::SessionId;
use agentd_core::notice::Occasion;
use agentd_core::publish::{Publication, Publish, Status};
use agentd_core::summary::Summary;
use agentd_protocol::api::{Approval, ApprovalSubject};
use anyhow::{Context, Result};

use super::background::keep_trying;
use super::intake::Refusal;
use super::{Daemon, credentials};
use crate::store::ledger::{Entry, OutboxItem};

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

impl Daemon {
    /// What is to become of the work of a session that has just been sealed.
    pub(super) async fn plan_publication(&self, summary: &Summary) -> Option<Publication> {
        let mut publication =
            Publication::of(summary).filter(|_| summary.publish != Publish::Never)?;
        if summary.publish == Publish::Approve && publication.status == Status::Pushing {
            let number = self.gateway.approvals.next_number().await;
            publication.status = Status::Waiting { number };
        }
        Some(publication)
    }

    /// The letters about how the entry's publication stands.
    pub(super) fn publication_letters(&self, entry: &Entry) -> Vec<OutboxItem> {
        let Some(publication) = &entry.publication else { return Vec::new() };
        let occasion = match publication.status {
            Status::Waiting { .. } => Occasion::Approval,
            Status::Published => Occasion::Published,
            Status::Failed { .. } | Status::Withheld { .. } => Occasion::PublishFailed,
            Status::Pushing | Status::Denied => return Vec::new(),
        };
        self.letters(occasion, &publication.sentence(&entry.summary), entry)
    }

    pub(super) async fn pushes_to_approve(&self) -> Result<Vec<Approval>> {
        Ok(self.ledger.unpublished().await?.iter().filter_map(approval_for).collect())
    }

    /// `None` if no push waits under that number.
    pub(super) async fn answer_push(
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
        tokio::spawn(Arc::clone(self).push(entry)).await??;
        Ok(Some(approval))
    }

    /// Tries a failed push again, or makes one whose state was lost with the ledger.
    pub(super) async fn publish_again(
        self: &Arc<Self>,
        id: SessionId,
        uid: u32,
    ) -> Result<Entry, Refusal> {
        let turn = self.deciding.lock().await;
        let mut entry = self.ledger.get(id).await?.context("the session is gone")?;
        let mut publication = entry.publication.clone();
        if publication.is_none() && entry.summary.seal.is_some() {
            publication = self.plan_publication(&entry.summary).await;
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
        Ok(tokio::spawn(Arc::clone(self).push(entry)).await.context("the push was cut short")??)
    }

    /// Takes a failed push off the list of what waits, as if it had been denied.
    pub(super) async fn give_up_push(&self, id: SessionId, uid: u32) -> Result<Entry, Refusal> {
        let _turn = self.deciding.lock().await;
        let entry = self.ledger.get(id).await?.context("the session is gone")?;
        if !matches!(entry.publication, Some(Publication { status: Status::Failed { .. }, .. })) {
            return Err(Refusal::Invalid(format!(
                "session {id} has no failed push; agentd show says how its push stands"
            )));
        }
        Ok(self.mark(entry, Status::Denied, Some(uid)).await?)
    }

    pub(super) async fn finish_interrupted_pushes(self: Arc<Self>) {
        for entry in keep_trying(|| self.ledger.unpublished()).await.unwrap_or_default() {
            let _ = Arc::clone(&self).push(entry).await;
        }
    }

    /// Does nothing unless the entry says that a push is due. Repeating one is harmless.
    pub(super) async fn push(self: Arc<Self>, entry: Entry) -> Result<Entry> {
        let Some(publication) =
            entry.publication.clone().filter(|publication| publication.status == Status::Pushing)
        else {
            return Ok(entry);
        };
        let (session_id, profile, branch) =
            (entry.summary.session_id, &entry.summary.profile, &publication.branch);
        let status = match self.try_push(&entry.summary, &publication).await {
            Ok(()) => {
                tracing::info!(
                    event = "publish.pushed", %session_id, %profile, branch, "work published"
                );
                Status::Published
            }
            Err(error) => {
                let reason = format!("{error:#}");
                tracing::error!(
                    event = "publish.failed", %session_id, %profile, reason, "the push failed"
                );
                Status::Failed { reason }
            }
        };
        keep_trying(|| self.mark(entry.clone(), status.clone(), publication.uid)).await
    }

    async fn try_push(
        &self,
        summary: &Summary,
        Publication { commit, branch, .. }: &Publication,
    ) -> Result<()> {
        self.vouch_for(summary).await?;
        let config = self.config();
        let profile = config.profile(summary.profile.as_str()).map_err(anyhow::Error::msg)?;
        let lease =
            self.cache.lease(&profile.name, credentials::remote(profile, &summary.repo_url)?)?;
        let base = summary.commit.as_ref().and_then(|commit| commit.parse().ok());
        lease.publish(&self.record_of(summary).bundle(), base.as_ref(), commit, branch).await
    }

    async fn mark(&self, mut entry: Entry, status: Status, uid: Option<u32>) -> Result<Entry> {
        entry.publication =
            entry.publication.map(|publication| Publication { status, uid, ..publication });
        self.ledger.put_with_notices(vec![entry.clone()], self.publication_letters(&entry)).await?;
        self.mail.send_replace(());
        Ok(entry)
    }
}
