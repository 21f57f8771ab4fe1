//! Decides whether a sealed session's work is pushed, with the operator if need be.

use std::sync::Arc;

use agentd_core::names::SessionId;
use agentd_core::publish::{Publication, Publish, Status};
use agentd_core::summary::Summary;
use agentd_gateway::Gateway;
use agentd_protocol::api::{Approval, ApprovalSubject};
use anyhow::{Context, Result};
use tokio::sync::Mutex;

use super::pusher::Pusher;
use crate::refusal::Refusal;
use crate::store::ledger::{Entry, Ledger, TaskIndex};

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
    pub ledger: Ledger,
    pub pusher: Arc<Pusher>,
    /// It numbers every kind of approval.
    pub gateway: Arc<Gateway>,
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
        if Publication::needs_approval(summary)
            && publication.status == Status::Pushing
            && !self.was_published(summary, &publication).await
        {
            let number = self.gateway.approvals.next_number().await;
            publication.status = Status::Waiting { number };
        }
        Some(publication)
    }

    /// A follow-up that has added nothing needs no second approval.
    async fn was_published(&self, summary: &Summary, planned: &Publication) -> bool {
        let sessions = TaskIndex(&self.ledger).sessions(&[summary.task_id()]).await;
        sessions.iter().flatten().flat_map(|entry| &entry.publication).any(|earlier| {
            earlier.status == Status::Published
                && (&earlier.branch, &earlier.commit) == (&planned.branch, &planned.commit)
        })
    }

    pub async fn waiting(&self) -> Result<Vec<Approval>> {
        Ok(self.ledger.unpublished().await?.iter().filter_map(approval_for).collect())
    }

    /// `None` if no push waits under that number.
    pub async fn answer(&self, number: u64, approved: bool, uid: u32) -> Result<Option<Approval>> {
        let turn = self.deciding.lock().await;
        let waiting = self.ledger.unpublished().await?;
        let found = waiting.into_iter().find_map(|entry| {
            Some((approval_for(&entry).filter(|approval| approval.number == number)?, entry))
        });
        let Some((approval, entry)) = found else { return Ok(None) };
        let entry =
            self.mark(entry, if approved { Status::Pushing } else { Status::Denied }, uid).await?;
        drop(turn);
        self.push_to_the_end(entry).await?;
        Ok(Some(approval))
    }

    /// Tries a failed or delayed push again, or makes one whose state was lost with the ledger.
    pub async fn push_again(&self, id: SessionId, uid: u32) -> Result<Entry, Refusal> {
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
            Status::Pushing if self.pusher.delayed.take(id) => Status::Pushing,
            _ if entry.publication.is_some() => return Ok(entry),
            status => status,
        };
        entry.publication = Some(publication);
        let entry = self.mark(entry, status, uid).await?;
        drop(turn);
        Ok(self.push_to_the_end(entry).await?)
    }

    /// Takes a failed or delayed push off the list of what waits, as if it had been denied.
    pub async fn give_up(&self, id: SessionId, uid: u32) -> Result<Entry, Refusal> {
        let _turn = self.deciding.lock().await;
        let entry = self.ledger.get(id).await?.context("the session is gone")?;
        let has_failed =
            matches!(entry.publication, Some(Publication { status: Status::Failed { .. }, .. }));
        if !has_failed && !self.pusher.delayed.take(id) {
            let problem = match entry.push_delay() {
                Some(_) => "is being pushed just now; try again in a moment",
                None => "has no failed push; agentd show says how its push stands",
            };
            return Err(Refusal::Invalid(format!("session {id} {problem}")));
        }
        Ok(self.mark(entry, Status::Denied, uid).await?)
    }

    /// Denies the session's push if it waits, for an approval or its remote, or has failed.
    pub async fn withdraw(&self, id: SessionId, uid: u32) -> Result<()> {
        let _turn = self.deciding.lock().await;
        let Some(entry) = self.ledger.get(id).await? else { return Ok(()) };
        let status = entry.publication.as_ref().map(|publication| &publication.status);

        let waits = matches!(status, Some(Status::Waiting { .. } | Status::Failed { .. }));
        if waits || self.pusher.delayed.take(id) {
            self.mark(entry, Status::Denied, uid).await?;
        }
        Ok(())
    }

    /// In a task of its own, because a client that vanishes must not stop a push half way.
    async fn push_to_the_end(&self, entry: Entry) -> Result<Entry> {
        let pusher = Arc::clone(&self.pusher);
        let pushing = tokio::spawn(async move { pusher.push(entry).await });
        pushing.await.context("the push was cut short")?
    }

    async fn mark(&self, entry: Entry, status: Status, uid: u32) -> Result<Entry> {
        let mut publication = entry.publication.clone().context("the session has no push")?;
        if status != Status::Pushing {
            publication.delay = None;
        }
        self.pusher.store(entry, Publication { status, uid: Some(uid), ..publication }).await
    }
}
