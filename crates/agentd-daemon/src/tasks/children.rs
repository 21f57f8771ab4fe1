//! What a session asks for its children.

use std::sync::Arc;

use agentd_core::lifecycle::Phase;
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::outcome::Outcome;
use agentd_core::summary::Summary;
use agentd_core::talk::Say;
use agentd_core::task::TaskId;
use agentd_core::text::shorten;
use agentd_protocol::api::Said;
use agentd_protocol::talk::ChildNews;
use async_trait::async_trait;
use uuid::Uuid;

use super::concerns::Concerns;
use super::history::History;
use super::mailbox::{Mailbox, own_uid};
use super::spawner::Spawner;
use super::stopper::Stopper;
use crate::live::{Family, InheritedSecrets, Spawn, TaskEvents, WorkOfChild};
use crate::refusal::Refusal;
use crate::session::local::{ChildPack, Snapshots};
use crate::store::ledger::{Entry, Ledger, TaskIndex};

pub struct Children {
    pub ledger: Ledger,
    pub events: Arc<TaskEvents>,
    pub snapshots: Arc<Snapshots>,
    pub spawner: Spawner,
    pub concerns: Arc<Concerns>,
    pub mailbox: Arc<Mailbox>,
    pub stopper: Arc<Stopper>,
}

impl Children {
    /// The latest session of each.
    async fn of(&self, parent: &Summary) -> Result<Vec<Entry>, Refusal> {
        let mut below = TaskIndex(&self.ledger).below(parent.root()).await?;
        below.retain(|entry| entry.summary.task.spawned_by() == Some(parent.task_id()));
        Ok(below)
    }
}

#[async_trait]
impl Family for Children {
    async fn spawn(
        &self,
        parent: &Summary,
        spawn: Spawn,
        masker: &Masker,
    ) -> Result<Summary, Refusal> {
        self.spawner.spawn(parent, spawn, masker).await
    }

    async fn find(&self, parent: &Summary, names: &[String]) -> Result<Vec<TaskId>, Refusal> {
        let all: Vec<TaskId> =
            self.of(parent).await?.iter().map(|it| it.summary.task_id()).collect();
        if names.is_empty() {
            return Ok(all);
        }
        names.iter().map(|name| named(name, &all)).collect()
    }

    async fn open_children(&self, parent: &Summary) -> Result<Vec<TaskId>, Refusal> {
        // The parent cannot know of one that has ended just before it parks.
        let is_open = |child: &Entry| match &child.summary.result {
            Some(result) if child.phase == Phase::Sealed => {
                Some(result.end_timestamp) > parent.start_timestamp
            }
            _ => true,
        };
        let open = self.of(parent).await?.into_iter().filter(is_open);
        Ok(open.map(|entry| entry.summary.task_id()).collect())
    }

    async fn wait(
        &self,
        parent: &Summary,
        children: &[TaskId],
        is_attentive: bool,
    ) -> Result<(), Refusal> {
        // A plain wait ends at `blocked`, as `run` does. An attentive one has that as news, once.
        let is_settled = |child: &History| {
            let is_blocked = child.result().is_some_and(|it| it.ending.outcome == Outcome::Blocked);
            child.has_ended() || (is_blocked && !is_attentive)
        };

        let mut changes = self.events.subscribe();
        loop {
            if History::read_all(&self.ledger, children).await?.iter().all(is_settled)
                || self.concerns.has_news_for(parent.task_id(), is_attentive).await?
            {
                return Ok(());
            }
            let _ = changes.changed().await;
        }
    }

    async fn news(
        &self,
        parent: &Summary,
        children: &[TaskId],
        is_attentive: bool,
    ) -> Result<Vec<ChildNews>, Refusal> {
        Ok(self.concerns.show(parent.task_id(), children, is_attentive).await?)
    }

    async fn work(&self, child: TaskId) -> Result<WorkOfChild, Refusal> {
        let summary = TaskIndex(&self.ledger).last_with_work(child).await?;
        let Some(summary) = summary.filter(|summary| summary.task.handover.is_some()) else {
            return Err(Refusal::Invalid(format!("task {child} has no work for this clone")));
        };
        let ChildPack { work, pack, index } = self.snapshots.work_of(&summary).await?;
        Ok(WorkOfChild { session_id: summary.session_id, description: work, files: [pack, index] })
    }

    async fn inherited_secrets(&self, session: SessionId) -> Result<InheritedSecrets, Refusal> {
        // Only the stored summary says whose work was merged.
        let summary = self.ledger.named(&session.to_string()).await?.summary;
        Ok(self.snapshots.inherited(&summary, &self.spawner.config.get()).await?)
    }

    async fn say(
        &self,
        parent: &Summary,
        child: TaskId,
        id: Uuid,
        text: String,
    ) -> Result<String, Refusal> {
        let say = Say { text, message_id: Some(id), ..Say::default() };
        Ok(match self.mailbox.say_as_parent(child, say, parent.task_id()).await? {
            Said { answers: Some(question), .. } => {
                format!("Answered: {}", shorten(&question, 200))
            }
            Said { woke: Some(_), .. } => "The child has been woken with it.".into(),
            Said { .. } => "No question waits, so it is in the child's inbox.".into(),
        })
    }

    async fn stop(&self, child: TaskId) -> Result<(), Refusal> {
        self.stopper.stop(child, own_uid()).await.map(drop)
    }
}

fn named(name: &str, children: &[TaskId]) -> Result<TaskId, Refusal> {
    let prefix = name.trim().trim_start_matches("agentd/").to_lowercase();
    let mut found =
        children.iter().filter(|id| !prefix.is_empty() && id.to_string().starts_with(&prefix));
    let problem = match (found.next(), found.next()) {
        (Some(id), None) => return Ok(*id),
        (Some(_), Some(_)) => "starts the ids of several children; give more of one",
        (None, _) => "is no child of this task; spawn prints a child's id",
    };
    Err(Refusal::Invalid(format!("{:?} {problem}", shorten(name, 100))))
}
