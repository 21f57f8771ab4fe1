//! Word that a task has changed, for those who act on that.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use agentd_core::task::TaskId;
use tokio::sync::watch;

type Unseen = Arc<Mutex<HashSet<TaskId>>>;

/// Nothing rests on an event alone: it only says where to look in the ledger.
#[derive(Default)]
pub struct TaskEvents {
    listeners: Mutex<Vec<Unseen>>,
    signal: watch::Sender<()>,
}

pub struct Listener {
    unseen: Unseen,
    signal: watch::Receiver<()>,
}

impl TaskEvents {
    pub fn note(&self, task: TaskId) {
        for unseen in self.listeners.lock().unwrap().iter() {
            unseen.lock().unwrap().insert(task);
        }
        self.signal.send_replace(());
    }

    /// It changes whenever any task does.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.signal.subscribe()
    }

    /// For a part that lasts as long as the daemon.
    pub fn listen(&self) -> Listener {
        let listener = Listener { unseen: Unseen::default(), signal: self.subscribe() };
        self.listeners.lock().unwrap().push(Arc::clone(&listener.unseen));
        listener
    }
}

impl Listener {
    /// Waits for a change, and returns the tasks that have changed since the last call.
    pub async fn next(&mut self) -> Vec<TaskId> {
        let _ = self.signal.changed().await;
        std::mem::take(&mut *self.unseen.lock().unwrap()).into_iter().collect()
    }
}
