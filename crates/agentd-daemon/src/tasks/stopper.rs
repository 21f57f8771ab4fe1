//! Stops a task, and every task below it.

use std::sync::Arc;

use agentd_core::lifecycle::Phase;
use agentd_core::summary::Summary;
use agentd_core::task::TaskId;
use anyhow::Result;

use super::history::History;
use crate::live::LiveSessions;
use crate::publish::Publisher;
use crate::queue::{Intake, Queue, Turn};
use crate::refusal::Refusal;
use crate::store::ledger::{Change, Entry, Ledger, TaskIndex};
use crate::store::requests::Requests;

pub struct Stopper {
    pub ledger: Ledger,
    pub requests: Arc<Requests>,
    pub live: Arc<LiveSessions>,
    pub queue: Arc<Queue>,
    pub intake: Arc<Intake>,
    pub publisher: Arc<Publisher>,
}

impl Stopper {
    /// Returns the task's latest session. A held one is sealed like any that is stopped in the queue,
    /// so that the records say who has ended the wait.
    pub async fn stop(&self, task: TaskId, uid: u32) -> Result<Entry, Refusal> {
        let turn = self.intake.turn().await;
        let history = History::read(&self.ledger, task).await?;
        let mut latest = history.latest().clone();
        if history.current().push_delay().is_some() {
            let given_up =
                self.publisher.give_up(history.current().summary.session_id, uid).await?;
            if history.has_ended() {
                latest = given_up;
            }
        }

        let mut tree = self.below(&latest.summary).await?;
        tree.insert(0, latest.clone());
        self.stop_all(turn, tree, uid).await?;
        Ok(Entry { hold: None, ..latest })
    }

    /// It leaves the task itself as it is.
    pub async fn stop_below(&self, task: &Summary, uid: u32) -> Result<()> {
        let turn = self.intake.turn().await;
        self.stop_all(turn, self.below(task).await?, uid).await
    }

    async fn below(&self, task: &Summary) -> Result<Vec<Entry>> {
        let mut tree = TaskIndex(&self.ledger).below(task.root()).await?;
        tree.retain(|entry| entry.summary.task.ancestors.contains(&task.task_id()));
        Ok(tree)
    }

    async fn stop_all(&self, turn: Turn, sessions: Vec<Entry>, uid: u32) -> Result<()> {
        let mut held = Vec::new();
        for entry in sessions.into_iter().filter(|entry| entry.phase != Phase::Sealed) {
            let id = entry.summary.session_id;
            if entry.hold.is_some() {
                self.requests.note_stop(id, uid);
                self.live.get_or_add(id).request_stop(uid);
                held.push(entry);
            } else {
                self.queue.stop(id, uid);
            }
        }
        if !held.is_empty() {
            self.intake.release(turn, held, Change::default()).await?;
        }
        Ok(())
    }
}
