//! The sessions of one task.

use std::collections::HashMap;

use agentd_core::forge::PullRequest;
use agentd_core::lifecycle::Phase;
use agentd_core::summary::SessionResult;
use agentd_core::task::{TaskId, TaskState};
use anyhow::Result;

use crate::refusal::Refusal;
use crate::store::ledger::{Entry, Ledger, TaskIndex};

/// Oldest first, and never none.
pub struct History(Vec<Entry>);

impl History {
    pub async fn read(ledger: &Ledger, task: TaskId) -> Result<Self, Refusal> {
        let gone = || Refusal::Unknown(format!("the records of task {task} are gone"));
        Self::read_all(ledger, &[task]).await?.pop().ok_or_else(gone)
    }

    /// In the order of `tasks`, without those whose records are gone.
    pub async fn read_all(ledger: &Ledger, tasks: &[TaskId]) -> Result<Vec<Self>> {
        let mut by_task: HashMap<TaskId, Vec<Entry>> = HashMap::new();
        for entry in TaskIndex(ledger).sessions(tasks).await? {
            by_task.entry(entry.summary.task_id()).or_default().push(entry);
        }
        Ok(tasks.iter().filter_map(|task| by_task.remove(task)).map(Self).collect())
    }

    pub fn of(entry: Entry) -> Self {
        Self(vec![entry])
    }

    pub fn sessions(&self) -> &[Entry] {
        &self.0
    }

    pub fn first(&self) -> &Entry {
        &self.0[0]
    }

    /// It may be held.
    pub fn latest(&self) -> &Entry {
        &self.0[self.0.len() - 1]
    }

    /// The latest that clients see.
    pub fn current(&self) -> &Entry {
        self.0.iter().rfind(|entry| !entry.is_hidden()).unwrap_or(self.latest())
    }

    /// Of the current session, once that is sealed.
    pub fn result(&self) -> Option<&SessionResult> {
        let current = self.current();
        current.summary.result.as_ref().filter(|_| current.phase == Phase::Sealed)
    }

    /// That of the task's present branch, as the task last heard of it.
    pub fn pull_request(&self) -> Option<&PullRequest> {
        let latest = &self.latest().summary.task;
        let on_branch = |entry: &&Entry| entry.summary.task.pull_branch == latest.pull_branch;
        // The link to the session that follows may have come too late.
        let published = || {
            let earlier = self.0.iter().rev().take_while(on_branch);
            earlier.filter_map(|entry| entry.publication.as_ref()?.pull_request.as_ref()).next()
        };
        latest.pull_request.as_ref().or_else(published)
    }

    pub fn has_ended(&self) -> bool {
        self.latest().phase == Phase::Sealed
    }

    /// Whether any session has got as far as its command.
    pub fn has_run(&self) -> bool {
        self.0.iter().any(|entry| entry.summary.was_prepared())
    }
}

/// How a task stands by its latest session alone, as the ledger has that.
pub fn state_of(latest: &Entry) -> TaskState {
    match (&latest.phase, &latest.summary.result) {
        (Phase::Sealed, Some(result)) => TaskState::after(result.ending.outcome),
        (Phase::Queued, _) if latest.hold.is_some() => TaskState::Waiting,
        (Phase::Queued, _) => TaskState::Queued,
        _ => TaskState::Running,
    }
}
