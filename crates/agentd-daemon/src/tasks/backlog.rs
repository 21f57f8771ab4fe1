//! Queues a backlog's new tasks, all or none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::admission::QUEUE_LIMIT;
use agentd_core::summary::{Summary, Trigger};
use agentd_core::task::TaskId;
use agentd_core::text::count;
use agentd_protocol::api::{AddedTask, Backlog, BacklogTask, RunRequest};

use super::backlog_plan::{MOST_PROBLEMS, Planned, plan};
use super::history::History;
use super::views::TaskViews;
use crate::clock::now;
use crate::queue::{Intake, after_predecessors};
use crate::refusal::Refusal;
use crate::store::ledger::{Change, Ledger, TaskIndex};
use crate::store::requests::Request;

pub struct Backlogs {
    pub ledger: Ledger,
    pub intake: Arc<Intake>,
    pub views: Arc<TaskViews>,
}

impl Backlogs {
    /// Returns its tasks, in its order.
    pub async fn add(&self, Backlog { tasks }: Backlog) -> Result<Vec<AddedTask>, Refusal> {
        if tasks.len() > QUEUE_LIMIT {
            let problem = format!("a backlog may have {QUEUE_LIMIT} tasks; split it");
            return Err(Refusal::Invalid(problem));
        }
        let runs: Vec<_> = tasks.iter().map(|task| self.summarize(task)).collect();

        let turn = self.intake.turn().await;
        let mentioned = tasks.iter().flat_map(|task| task.after.iter().chain([&task.key]));
        let mentioned: Vec<&str> = mentioned.map(|key| key.trim()).collect();
        let earlier = TaskIndex(&self.ledger).with_keys(&mentioned).await?;
        let earlier: Vec<Summary> = earlier.into_iter().map(|entry| entry.summary).collect();
        let plan = plan(&tasks, &runs, &earlier).map_err(refusal)?;

        let start = now();
        let mut requests = Vec::new();
        for (place, (mut summary, planned)) in runs.into_iter().flatten().zip(&plan).enumerate() {
            if planned.is_new {
                summary.task.after = planned.after.clone();
                // A rebuilt ledger orders sessions by this.
                summary.queued_timestamp = start.plus(Duration::from_micros(place as u64));
                requests.push(Request::from(after_predecessors(summary)));
            }
        }
        let entered = self.intake.enter(turn, requests, Change::default()).await?;

        let known: Vec<TaskId> = plan.iter().filter(|it| !it.is_new).map(|it| it.id).collect();
        let mut histories = History::read_all(&self.ledger, &known).await?;
        histories.extend(entered.into_iter().map(History::of));
        let views = self.views.present(&histories).await?;
        let mut views: HashMap<_, _> = views.into_iter().map(|task| (task.task_id, task)).collect();
        let added =
            |it: &Planned| Some(AddedTask { task: views.remove(&it.id)?, is_new: it.is_new });
        Ok(plan.iter().filter_map(added).collect())
    }

    fn summarize(&self, task: &BacklogTask) -> Result<Summary, String> {
        let key = task.key.trim();
        if key.is_empty() {
            return Err("its key is empty; give it one".into());
        }
        let request = RunRequest {
            profile: task.profile.trim().into(),
            repo: task.repo.clone(),
            git_ref: task.git_ref.clone(),
            work_unit: Some(key.into()),
            request: task.request.clone(),
            timeout: task.timeout.clone(),
            title: task.title.clone(),
            ..RunRequest::default()
        };
        Ok(self.intake.summarize(&request, Trigger::Backlog)?)
    }
}

fn refusal(problems: Vec<String>) -> Refusal {
    let number = match problems.len() {
        MOST_PROBLEMS => format!("{MOST_PROBLEMS} problems or more"),
        number => count(number, "problem"),
    };
    Refusal::Problems(format!("nothing is queued: the backlog has {number}:"), problems)
}
