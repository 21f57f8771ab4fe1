//! Watches a task until its operator has something to do.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use agentd_core::task::WaitKind;
use agentd_protocol::api::{FeedQuery, Session, Task};
use anyhow::Result;

use crate::arguments::Target;
use crate::client::{Client, Outage};

/// No feed covers a whole tree, so it is polled: often at first, and then at this pace.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

const OUTPUT_BYTES: u64 = 4 << 10;

/// How a task stands.
pub struct Standing {
    pub task: Task,
    pub latest: Session,
    /// Those of its descendants that wait for the operator.
    pub stuck_children: Vec<Task>,
}

impl Standing {
    pub fn needs_operator(&self) -> bool {
        needs_operator(&self.task)
            || !self.latest.waiting.is_empty()
            || !self.stuck_children.is_empty()
    }
}

fn needs_operator(task: &Task) -> bool {
    task.waits_for.as_ref().is_some_and(|wait| wait.needs_operator)
}

/// Returns once the task has ended or needs the operator, or `timeout` has passed.
pub async fn until_needed(
    client: &Client,
    id: &str,
    timeout: Option<Duration>,
) -> Result<Standing> {
    let start = Instant::now();
    let mut standing = look(client, id).await?;
    // By the next look, `last` may mean another.
    let id = standing.task.task_id.to_string();

    while standing.task.state.is_open() && !standing.needs_operator() {
        let left = timeout.unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
        if left.is_zero() {
            break;
        }
        let pause = (start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        tokio::time::sleep(pause.min(left)).await;
        standing = look_through_a_restart(client, &id).await?;
    }
    Ok(standing)
}

async fn look_through_a_restart(client: &Client, id: &str) -> Result<Standing> {
    let mut outage = Outage::default();
    loop {
        match look(client, id).await {
            Ok(standing) => return Ok(standing),
            Err(error) => outage.wait_to_retry(error).await?,
        }
    }
}

async fn look(client: &Client, id: &str) -> Result<Standing> {
    let task: Task = client.get(&["tasks", id], &()).await?;
    let latest = client.resolve(&Target::task(&task.task_id.to_string())).await?;

    let waits_for_tasks = task.waits_for.as_ref().is_some_and(|wait| wait.kind == WaitKind::Tasks);
    let open = if waits_for_tasks { client.get(&["tasks"], &()).await? } else { Vec::new() };
    let stuck_children = descendants(&task, open).filter(needs_operator).collect();
    Ok(Standing { task, latest, stuck_children })
}

/// `tasks` are oldest first, so a parent comes before its children.
fn descendants(root: &Task, tasks: Vec<Task>) -> impl Iterator<Item = Task> + use<> {
    let mut tree = HashSet::from([root.task_id]);
    tasks.into_iter().filter(move |task| {
        task.spawned_by.is_some_and(|parent| tree.contains(&parent)) && tree.insert(task.task_id)
    })
}

/// Of a task that has ended: the built-in agent's answer, or else the end of the output, which is
/// where other agents give theirs.
pub async fn last_words(client: &Client, Standing { task, latest, .. }: &Standing) -> String {
    let Some(result) = latest.summary.result.as_ref().filter(|_| !task.state.is_open()) else {
        return String::new();
    };
    if let Some(answer) = &result.answer {
        return answer.clone();
    }

    let path = ["sessions", &latest.summary.session_id.to_string(), "output"];
    let query = FeedQuery { tail: Some(OUTPUT_BYTES), ..FeedQuery::default() };
    let mut output = Vec::new();
    match client.copy(&path, &query, &mut output).await {
        Ok(()) => String::from_utf8_lossy_owned(output),
        Err(error) => format!("(they cannot be read: {error:#})"),
    }
}
