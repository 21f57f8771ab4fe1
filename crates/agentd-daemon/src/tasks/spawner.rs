//! Starts a session's children.

use std::sync::Arc;

use agentd_core::mask::Masker;
use agentd_core::names::{SessionId, derived_id};
use agentd_core::summary::{Summary, Trigger};
use agentd_core::task::{MAX_DEPTH, MAX_TREE_TASKS};
use agentd_protocol::api::RunRequest;

use crate::config::CurrentConfig;
use crate::live::{LiveSessions, Spawn};
use crate::queue::Intake;
use crate::refusal::Refusal;
use crate::session::local::Snapshots;
use crate::store::ledger::{Entry, Ledger, TaskIndex};

pub struct Spawner {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub live: Arc<LiveSessions>,
    pub snapshots: Arc<Snapshots>,
    pub intake: Arc<Intake>,
}

impl Spawner {
    pub async fn spawn(
        &self,
        parent: &Summary,
        spawn: Spawn,
        masker: &Masker,
    ) -> Result<Summary, Refusal> {
        // The session does not get to choose an id, and a repeat by a later one finds the child.
        let id = derived_id(&[*parent.task_id().as_bytes(), *spawn.id.as_bytes()].concat());
        if let Some(repeated) = self.ledger.get(id).await? {
            return Ok(repeated.summary);
        }
        // Now it has the commit that it started from.
        let parent = &self.ledger.named(&parent.session_id.to_string()).await?.summary;

        let mut child = self.summarize(parent, spawn, id)?;
        self.check_room(parent).await?;
        if child.repo_url == parent.repo_url {
            child.git_ref = parent.git_ref.clone();
            child.task.pull_branch = None;
            let config = self.config.get();
            child.task.handover =
                Some(self.snapshots.hand_over(parent, id, masker, &config).await?);
        }

        let entered = self.enter(parent, child).await;
        if entered.is_err() && matches!(self.ledger.get(id).await, Ok(None)) {
            // A record whose seal has been begun stays as it is.
            let _ = self.snapshots.take_back(parent, id).await;
        }
        entered
    }

    async fn enter(&self, parent: &Summary, child: Summary) -> Result<Summary, Refusal> {
        let turn = self.intake.turn().await;
        if let Some(repeated) = self.ledger.get(child.session_id).await? {
            return Ok(repeated.summary);
        }
        self.check_room(parent).await?;
        Ok(self.intake.enter_one(turn, Entry::queued(child).into(), Vec::new()).await?.summary)
    }

    fn summarize(&self, parent: &Summary, spawn: Spawn, id: SessionId) -> Result<Summary, Refusal> {
        let config = self.config.get();
        let own = config.profile(parent.profile.as_str()).map_err(Refusal::Unknown)?;
        let wanted = spawn.profile.trim();
        if !own.spawn.iter().any(|name| name.as_str() == wanted) {
            let allowed: Vec<&str> = own.spawn.iter().map(|name| name.as_str()).collect();
            return Err(Refusal::Invalid(format!(
                "profile {} may not spawn {wanted:?}: its spawn in the config is {allowed:?}",
                own.name
            )));
        }

        let profile = config.profile(wanted).map_err(Refusal::Unknown)?;
        let request = RunRequest {
            session_id: Some(id),
            profile: wanted.into(),
            repo: Some(profile.repo.as_ref().unwrap_or(&parent.repo_url).clone()),
            request: Some(spawn.request),
            title: spawn.title,
            ..RunRequest::default()
        };
        let mut child = self.intake.summarize(&request, Trigger::Spawn)?;
        child.task.ancestors = [&parent.task.ancestors[..], &[parent.task_id()]].concat();
        child.task.has_budget_above = parent.task.has_budget_above || parent.budget.limits_a_task();
        Ok(child)
    }

    async fn check_room(&self, parent: &Summary) -> Result<(), Refusal> {
        let tasks = 1 + TaskIndex(&self.ledger).below(parent.root()).await?.len();

        let problem = if self.live.is_stopping(parent.session_id) {
            "the task is being stopped".into()
        } else if parent.task.ancestors.len() + 1 >= MAX_DEPTH {
            format!("a tree is at most {MAX_DEPTH} tasks deep; do this work yourself")
        } else if tasks >= MAX_TREE_TASKS {
            format!("a tree has at most {MAX_TREE_TASKS} tasks; do this work yourself")
        } else {
            return Ok(());
        };
        Err(Refusal::Invalid(problem))
    }
}
