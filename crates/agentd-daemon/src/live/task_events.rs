//! Word that a task has changed, for those who act on that.

use std::collections::HashSet;
use std::sync::Mutex;

use agentd_core::task::TaskId;
use tokio::sync::watch;

/// Nothing rests on an event alone: it only says where to look in the ledger.
#[derive(Default)]
pub struct TaskEvents {
    unseen: Mutex<HashSet<TaskId>>,
    signal: watch::Sender<()>,
}

impl TaskEvents {
    pub fn note(&self, task: TaskId) {
        self.unseen.lock().unwrap().insert(task);
        self.signal.send_replace(());
    }

    /// It changes whenever any task does.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.signal.subscribe()
    }

    /// The tasks that have changed since the last call.
    pub fn take(&self) -> Vec<TaskId> {
        std::mem::take(&mut *self.unseen.lock().unwrap()).into_iter().collect()
    }
}
