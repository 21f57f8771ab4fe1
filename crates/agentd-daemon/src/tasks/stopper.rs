//! Stops a task, and every task below it.

use std::sync::Arc;

use agentd_core::lifecycle::Phase;
use agentd_core::task::TaskId;

use super::history::History;
use crate::live::LiveSessions;
use crate::publish::Publisher;
use crate::queue::{Intake, Queue};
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
        let mut latest = History::read(&self.ledger, task).await?.latest().clone();
        if latest.push_delay().is_some() {
            latest = self.publisher.give_up(latest.summary.session_id, uid).await?;
        }

        let mut tree = TaskIndex(&self.ledger).below(latest.summary.root()).await?;
        tree.retain(|entry| entry.summary.task.ancestors.contains(&task));
        tree.insert(0, latest.clone());

        let mut held = Vec::new();
        for entry in tree.into_iter().filter(|entry| entry.phase != Phase::Sealed) {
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
        Ok(Entry { hold: None, ..latest })
    }
}
