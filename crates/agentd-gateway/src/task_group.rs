//! Everything that runs for a session, so that nothing writes to its record after the end.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct TaskGroup {
    tracker: TaskTracker,
    end: CancellationToken,
}

impl TaskGroup {
    pub fn spawn(&self, task: impl Future + Send + 'static) {
        let end = self.end.clone();
        self.tracker.spawn(async move {
            end.run_until_cancelled(task).await;
        });
    }

    /// Returns once every task has been dropped.
    pub async fn cancel_all(&self) {
        self.end.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

impl<Task: Future + Send + 'static> hyper::rt::Executor<Task> for TaskGroup {
    fn execute(&self, task: Task) {
        self.spawn(task);
    }
}
