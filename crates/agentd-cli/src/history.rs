//! The tasks since some time, with their sessions, and which of their failures still stand.

use std::collections::HashMap;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::summary::Trigger;
use agentd_core::task::TaskState;
use agentd_core::units::Timestamp;
use agentd_protocol::api::{Filter, Session, Task, TaskFilter};
use anyhow::Result;

use crate::client::Client;

pub struct History {
    /// Oldest first. An open task is here however old it is.
    pub tasks: Vec<Task>,
    pub sessions: HashMap<SessionId, Session>,
}

/// What a task is for. A later task that achieves the same mends its failure.
#[derive(PartialEq, Eq, Hash)]
enum Purpose<'a> {
    WorkUnit { profile: &'a ProfileName, repo: &'a str, unit: &'a str },
    Schedule(&'a ProfileName),
}

impl History {
    pub async fn since(client: &Client, time: Timestamp) -> Result<Self> {
        let since = Some(time);
        let tasks = client.get(&["tasks"], &TaskFilter { since, ..TaskFilter::default() }).await?;
        let sessions: Vec<Session> =
            client.get(&["sessions"], &Filter { since, ..Filter::default() }).await?;

        let by_id = sessions.into_iter().map(|session| (session.summary.session_id, session));
        Ok(Self { tasks, sessions: by_id.collect() })
    }

    /// Those that are recent enough, oldest first.
    pub fn sessions_of<'a>(
        &'a self,
        task: &'a Task,
    ) -> impl DoubleEndedIterator<Item = &'a Session> {
        task.sessions.iter().filter_map(|id| self.sessions.get(id))
    }

    /// The failed tasks that no later one has mended.
    pub fn failures(&self) -> Vec<&Task> {
        let mut achieved = HashMap::new();
        for task in self.tasks.iter().filter(|task| task.state == TaskState::Done) {
            if let Some(purpose) = self.purpose(task) {
                let latest = achieved.entry(purpose).or_insert(None);
                *latest = task.end_timestamp.max(*latest);
            }
        }

        let is_mended = |task: &Task| {
            let latest = self.purpose(task).and_then(|purpose| achieved.get(&purpose).copied());
            latest.is_some_and(|latest| latest > task.end_timestamp)
        };
        let failed = self.tasks.iter().filter(|task| task.state == TaskState::Failed);
        failed.filter(|task| !is_mended(task)).collect()
    }

    fn purpose<'a>(&'a self, task: &'a Task) -> Option<Purpose<'a>> {
        let first = &self.sessions_of(task).next()?.summary;
        match &first.work_unit {
            Some(unit) => Some(Purpose::WorkUnit {
                profile: &first.profile,
                repo: first.repo_url.as_str(),
                unit,
            }),
            None if first.origin() == Trigger::Schedule => Some(Purpose::Schedule(&first.profile)),
            None => None,
        }
    }
}
