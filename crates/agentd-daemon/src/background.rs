//! Work that nobody waits for must not fail unseen.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::anyhow;
use tokio::task::{Id, JoinSet};
use tokio::time::{Instant, sleep};

/// Less than the minute between two fires of a schedule.
const PATIENCE: Duration = Duration::from_secs(45);

/// The daemon's own tasks. Each gets over its errors by itself, so only a panic is left to handle.
#[derive(Default)]
pub struct Tasks {
    running: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Tasks {
    pub fn start(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.running.spawn(task).id(), name);
    }

    /// Waits for one to panic. What it shared may be broken, so the daemon should then exit.
    pub async fn first_failure(&mut self) -> anyhow::Error {
        while let Some(ended) = self.running.join_next().await {
            if let Err(panic) = ended {
                return anyhow!("the task for {} failed: {panic}", self.names[&panic.id()]);
            }
        }
        std::future::pending().await
    }
}

/// Repeats `attempt` through a passing failure, such as a full disk or a lack of descriptors.
pub async fn keep_trying<T, Attempt>(mut attempt: impl FnMut() -> Attempt) -> anyhow::Result<T>
where
    Attempt: Future<Output = anyhow::Result<T>>,
{
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(_) if began.elapsed() < PATIENCE => sleep(Duration::from_millis(500)).await,
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_is_no_failure_and_one_that_panics_is_named() {
        let mut tasks = Tasks::default();
        tasks.start("warming up", async {});
        tasks.start("notices", async { panic!("out of stamps") });

        let failure = tasks.first_failure().await.to_string();
        assert!(failure.starts_with("the task for notices failed"), "{failure}");
        assert!(failure.contains("out of stamps"), "{failure}");
    }
}
