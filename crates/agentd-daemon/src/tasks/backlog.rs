//! Queues a backlog's new tasks, all or none.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use agentd_core::admission::QUEUE_LIMIT;
use agentd_core::backlog::find_cycle;
use agentd_core::summary::{Summary, Trigger};
use agentd_core::task::TaskId;
use agentd_core::text::{closest, shorten};
use agentd_protocol::api::{AddedTask, Backlog, BacklogTask, RunRequest};

use super::history::History;
use super::views::TaskViews;
use crate::clock::now;
use crate::queue::{Intake, MAX_PREDECESSORS, after_predecessors};
use crate::refusal::Refusal;
use crate::store::ledger::{Change, Ledger, TaskIndex};
use crate::store::requests::Request;

pub struct Backlogs {
    pub ledger: Ledger,
    pub intake: Arc<Intake>,
    pub views: Arc<TaskViews>,
}

/// A key counts for its profile and its repository.
#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    key: &'a str,
    profile: &'a str,
    repo: &'a str,
}

impl<'a> Key<'a> {
    fn of(summary: &'a Summary) -> Self {
        Self::beside(summary, summary.work_unit.as_deref().unwrap_or_default())
    }

    fn beside(summary: &'a Summary, key: &'a str) -> Self {
        Self { key, profile: summary.profile.as_str(), repo: summary.repo_url.as_str() }
    }
}

impl Backlogs {
    /// Returns its tasks, in its order.
    pub async fn add(&self, Backlog { tasks }: Backlog) -> Result<Vec<AddedTask>, Refusal> {
        if tasks.len() > QUEUE_LIMIT {
            let problem = format!("a backlog may have {QUEUE_LIMIT} tasks; split it");
            return Err(Refusal::Invalid(problem));
        }
        let runs = tasks.iter().map(|task| self.summarize(task)).collect::<Result<Vec<_>, _>>()?;

        let turn = self.intake.turn().await;
        let mentioned = tasks.iter().flat_map(|task| task.after.iter().chain([&task.key]));
        let mentioned: Vec<&str> = mentioned.map(|key| key.trim()).collect();
        let earlier = TaskIndex(&self.ledger).with_keys(&mentioned).await?;
        let earlier: Vec<Summary> = earlier.into_iter().map(|entry| entry.summary).collect();
        let plan = plan(&tasks, &runs, &earlier).map_err(Refusal::Invalid)?;

        let start = now();
        let mut requests = Vec::new();
        for (place, (mut summary, planned)) in runs.into_iter().zip(&plan).enumerate() {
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

    fn summarize(&self, task: &BacklogTask) -> Result<Summary, Refusal> {
        let key = task.key.trim();
        if key.is_empty() {
            return Err(Refusal::Invalid("a task has an empty key; give it one".into()));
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
        let summary = self.intake.summarize(&request, Trigger::Backlog);
        summary.map_err(|problem| Refusal::Invalid(about(key, problem)))
    }
}

struct Planned {
    id: TaskId,
    is_new: bool,
    after: Vec<TaskId>,
}

/// `runs` are what `tasks` would become, and `earlier` the sessions with their keys, oldest first.
fn plan(
    tasks: &[BacklogTask],
    runs: &[Summary],
    earlier: &[Summary],
) -> Result<Vec<Planned>, String> {
    let known: HashMap<Key, &Summary> = earlier.iter().rev().map(|it| (Key::of(it), it)).collect();
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut plan = Vec::new();
    for (place, run) in runs.iter().enumerate() {
        let key = Key::of(run);
        let same_key = places.entry(key.key).or_default();
        if same_key.iter().any(|other| Key::of(&runs[*other]) == key) {
            return Err(about(key.key, "the backlog has this key twice; rename one"));
        }
        same_key.push(place);
        plan.push(identify(run, known.get(&key).copied())?);
    }

    let mut order = vec![Vec::new(); runs.len()];
    for (place, (task, run)) in tasks.iter().zip(runs).enumerate() {
        if task.after.len() > MAX_PREDECESSORS {
            return Err(about(
                &task.key,
                format!("it may follow at most {MAX_PREDECESSORS} others"),
            ));
        }
        for name in &task.after {
            let key = Key::beside(run, name.trim());
            let candidates = places.get(key.key).map_or(&[][..], Vec::as_slice);
            let beside = candidates.iter().find(|other| Key::of(&runs[**other]) == key);
            let id = match (beside, candidates, known.get(&key)) {
                (Some(other), ..) | (None, [other], _) => {
                    order[place].push(*other);
                    plan[*other].id
                }
                (None, [], Some(earlier)) => earlier.task_id(),
                (None, [], None) => return Err(about(&task.key, unknown_key(key.key, tasks))),
                (None, ..) => {
                    let problem =
                        format!("several tasks have the key {name:?} of after; rename one");
                    return Err(about(&task.key, problem));
                }
            };
            if !plan[place].after.contains(&id) {
                plan[place].after.push(id);
            }
        }
        if let Some(known) = known.get(&Key::of(run)) {
            check_same_predecessors(known, &plan[place].after)?;
        }
    }

    if let Some(cycle) = find_cycle(&order) {
        let keys: Vec<&str> = cycle.into_iter().map(|place| tasks[place].key.trim()).collect();
        let cycle = keys.join(" after ");
        return Err(format!(
            "nothing was queued, because of a cycle: {}; take one out of after",
            shorten(&cycle, 1000)
        ));
    }
    Ok(plan)
}

fn identify(run: &Summary, known: Option<&Summary>) -> Result<Planned, String> {
    let words = |summary: &Summary| -> Vec<String> {
        summary.request.iter().flat_map(|text| text.split_whitespace()).map(Into::into).collect()
    };
    match known {
        None => Ok(Planned { id: run.task_id(), is_new: true, after: Vec::new() }),
        Some(known) if words(known) == words(run) => {
            Ok(Planned { id: known.task_id(), is_new: false, after: Vec::new() })
        }
        Some(known) => {
            let id = known.task_id().to_string();
            let problem = format!(
                "task {id:.8} has this key and another request; choose a new key, or send the \
                 change with agentd say {id:.8}"
            );
            Err(about(Key::of(run).key, problem))
        }
    }
}

/// Once the task has run, its order no longer matters, and its predecessors may be pruned.
fn check_same_predecessors(known: &Summary, after: &[TaskId]) -> Result<(), String> {
    let set = |tasks: &[TaskId]| tasks.iter().copied().collect::<HashSet<_>>();
    if known.result.is_some() || set(&known.task.after) == set(after) {
        return Ok(());
    }

    let id = known.task_id().to_string();
    let problem = format!(
        "task {id:.8} has this key and another after; choose a new key, and end that task with \
         agentd stop {id:.8}"
    );
    Err(about(Key::of(known).key, problem))
}

fn unknown_key(key: &str, tasks: &[BacklogTask]) -> String {
    let remedy = match closest(key, tasks.iter().map(|task| task.key.trim())) {
        Some(likely) => format!("did you mean {likely}?"),
        None => "add that task, or take it out".into(),
    };
    format!("after names the unknown key {:?}; {remedy}", shorten(key, 100))
}

fn about(key: &str, problem: impl std::fmt::Display) -> String {
    format!("nothing was queued, because of the task {:?}: {problem}", shorten(key.trim(), 100))
}
