//! Tasks as clients see them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agentd_core::metering::Usage;
use agentd_core::task::{Awaited, TaskId, TaskState, Wait, describe_awaited};
use agentd_protocol::api::{Session, Task, TaskFilter, WaitsFor};
use anyhow::Result;
use futures_util::{Stream, StreamExt, stream};

use super::history::{History, state_of};
use crate::live::{Presenter, describe_review};
use crate::refusal::Refusal;
use crate::store::ledger::{Entry, Ledger, PAGE_ENTRIES, TaskIndex};

pub struct TaskViews {
    pub ledger: Ledger,
    pub presenter: Arc<Presenter>,
}

/// The tasks that others wait for.
type Others = HashMap<TaskId, Awaited>;

impl TaskViews {
    pub async fn get(&self, task: TaskId) -> Result<Task, Refusal> {
        let history = History::read(&self.ledger, task).await?;
        Ok(self.present(&[history]).await?.remove(0))
    }

    /// In the same order, without those whose records are gone.
    pub async fn get_all(&self, tasks: &[TaskId]) -> Result<Vec<Task>> {
        self.present(&History::read_all(&self.ledger, tasks).await?).await
    }

    /// Oldest first, a little at a time.
    pub async fn pages(
        self: Arc<Self>,
        filter: TaskFilter,
    ) -> Result<impl Stream<Item = Result<Vec<Task>>>> {
        let ids = TaskIndex(&self.ledger).ids(filter.clone()).await?;
        let pages: Vec<Vec<TaskId>> = ids.chunks(PAGE_ENTRIES).map(Vec::from).collect();
        Ok(stream::iter(pages).then(move |ids| {
            let (views, filter) = (Arc::clone(&self), filter.clone());
            async move { views.page(&ids, &filter).await }
        }))
    }

    async fn page(&self, ids: &[TaskId], filter: &TaskFilter) -> Result<Vec<Task>> {
        let mut histories = History::read_all(&self.ledger, ids).await?;
        // 0.1.0 made each retry a task of its own, and only the last of those counts.
        histories.retain(|history| history.latest().next.is_none());

        let mut tasks = self.present(&histories).await?;
        if filter.failed {
            tasks.retain(|task| task.state == TaskState::Failed);
        } else if !filter.all && filter.since.is_none() {
            tasks.retain(|task| task.state.is_open());
        }
        Ok(tasks)
    }

    /// Unlike the presenter, this names the tasks that the session waits for.
    pub async fn session(&self, entry: Entry) -> Result<Session> {
        let others = self.awaited_by(&[&entry]).await?;
        let waits_for = self.waits_for(&entry, &others);
        Ok(Session { waits_for, ..self.presenter.present(entry) })
    }

    pub(super) async fn present(&self, histories: &[History]) -> Result<Vec<Task>> {
        let latest: Vec<&Entry> = histories.iter().map(History::latest).collect();
        let others = self.awaited_by(&latest).await?;
        Ok(histories.iter().map(|history| self.task(history, &others)).collect())
    }

    fn task(&self, history: &History, others: &Others) -> Task {
        let latest = history.latest();
        // Only the session before the wait knows how far its work has come.
        let is_in_review = latest.wait() == Some(&Wait::Review);
        let waits_for = match is_in_review {
            true => Some(describe_review(history.current(), history.pull_request())),
            false => self.waits_for(latest, others),
        };
        let result = if history.has_ended() { history.result() } else { None };

        let mut usage = Usage::default();
        for entry in history.sessions() {
            usage.merge(&self.presenter.usage(&entry.summary));
        }
        let visible = history.sessions().iter().filter(|entry| !entry.is_hidden());

        let summary = &latest.summary;
        Task {
            task_id: summary.task_id(),
            title: summary.title(),
            profile: summary.profile.clone(),
            work_unit: summary.work_unit.clone(),
            state: if waits_for.is_some() { TaskState::Waiting } else { state_of(latest) },
            waits_for,
            sessions: visible.map(|entry| entry.summary.session_id).collect(),
            spawned_by: summary.task.spawned_by(),
            after: summary.task.after.clone(),
            usage,
            pull_request: history.pull_request().cloned(),
            queued_timestamp: history.first().summary.queued_timestamp,
            end_timestamp: result.map(|result| result.end_timestamp),
            ending: result.map(|result| result.ending.clone()),
        }
    }

    fn waits_for(&self, entry: &Entry, others: &Others) -> Option<WaitsFor> {
        let waits_for = self.presenter.waits_for(entry)?;
        let Some(wait) = entry.wait().filter(|wait| !wait.tasks().is_empty()) else {
            return Some(waits_for);
        };

        let must_succeed = matches!(wait, Wait::Predecessors { .. });
        let awaited = wait.tasks().iter().map(|task| (*task, others.get(task)));
        let (text, needs_operator) = describe_awaited(awaited, must_succeed);
        Some(WaitsFor { text, needs_operator, ..waits_for })
    }

    /// Tasks of one backlog mostly wait for each other, so few need to be read.
    async fn awaited_by(&self, entries: &[&Entry]) -> Result<Others> {
        let waits = entries.iter().filter_map(|entry| entry.wait());
        let mut missing: HashSet<TaskId> = waits.flat_map(Wait::tasks).copied().collect();
        let mut at_hand = entries.to_vec();
        at_hand.retain(|entry| missing.remove(&entry.summary.task_id()));

        let read = match missing.is_empty() {
            true => Vec::new(),
            false => TaskIndex(&self.ledger).latest_of(&Vec::from_iter(missing)).await?,
        };
        let describe = |entry: &Entry| {
            let awaited = Awaited { title: entry.summary.title(), state: state_of(entry) };
            (entry.summary.task_id(), awaited)
        };
        Ok(at_hand.into_iter().chain(&read).map(describe).collect())
    }
}
