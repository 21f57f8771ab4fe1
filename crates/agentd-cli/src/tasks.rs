//! `agentd tasks`.

use std::collections::{HashMap, HashSet};
use std::io;

use agentd_core::task::{TaskId, TaskState};
use agentd_core::text::shorten;
use agentd_protocol::api::{Task, TaskFilter};
use anyhow::Result;

use crate::arguments::Tasks;
use crate::client::Client;
use crate::console::print;
use crate::render;

pub async fn list(client: &Client, options: Tasks) -> Result<()> {
    let Tasks { all, profile, failed, since, format } = options;
    let filter = TaskFilter { all, failed, profile, since };
    if format.json {
        client.copy(&["tasks"], &filter, &mut io::stdout()).await?;
        return print("");
    }

    let tasks: Vec<Task> = client.get(&["tasks"], &filter).await?;
    if !tasks.is_empty() {
        print(table(&tasks))
    } else if all || failed || since.is_some() {
        print("No task matches.")
    } else {
        print("No task is open. agentd tasks --all lists ended ones too.")
    }
}

/// A backlog's key is a work unit, which other tasks may have too.
fn table(tasks: &[Task]) -> String {
    let rows = Tree::of(tasks).rows();
    if tasks.iter().any(|task| task.work_unit.is_some()) {
        return render::table_with_header(["ID", "KEY", "PROFILE", "STATE", "TITLE", "WHY"], rows);
    }

    let without_key = |[id, _, profile, state, title, why]: Row| [id, profile, state, title, why];
    let header = ["ID", "PROFILE", "STATE", "TITLE", "WHY"];
    render::table_with_header(header, rows.into_iter().map(without_key))
}

type Row = [String; 6];

struct Tree<'a> {
    /// With those whose parent is not listed.
    roots: Vec<&'a Task>,
    children: HashMap<TaskId, Vec<&'a Task>>,
}

impl<'a> Tree<'a> {
    fn of(tasks: &'a [Task]) -> Self {
        let listed: HashSet<TaskId> = tasks.iter().map(|task| task.task_id).collect();
        let mut tree = Self { roots: Vec::new(), children: HashMap::new() };
        for task in tasks {
            match task.spawned_by.filter(|parent| listed.contains(parent)) {
                Some(parent) => tree.children.entry(parent).or_default().push(task),
                None => tree.roots.push(task),
            }
        }
        tree
    }

    fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for root in &self.roots {
            rows.push(row(root, ""));
            self.add_children(root, "", &mut rows);
        }
        rows
    }

    fn add_children(&self, parent: &Task, indent: &str, rows: &mut Vec<Row>) {
        let Some(children) = self.children.get(&parent.task_id) else { return };

        for (index, child) in children.iter().enumerate() {
            let is_last = index + 1 == children.len();
            let (branch, below) = if is_last { ("└ ", "  ") } else { ("├ ", "│ ") };
            rows.push(row(child, &format!("{indent}{branch}")));
            self.add_children(child, &format!("{indent}{below}"), rows);
        }
    }
}

fn row(task: &Task, indent: &str) -> Row {
    [
        format!("{indent}{}", render::short_id(task.task_id)),
        render::key(task),
        task.profile.to_string(),
        task.state.to_string(),
        render::title(&task.title),
        shorten(&why(task).unwrap_or_default(), 200).into(),
    ]
}

/// What the task waits for, or else how its pull request stands and what it failed of.
pub fn why(task: &Task) -> Option<String> {
    if let Some(waits_for) = &task.waits_for {
        return Some(render::waits_for(waits_for, task.task_id));
    }
    let pull = task.pull_request.as_ref().map(|pull| format!("{} is {}", pull.url, pull.state));
    let Some(ending) = task.ending.as_ref().filter(|_| task.state == TaskState::Failed) else {
        return pull;
    };

    let reason = ending.reason.clone().unwrap_or_else(|| ending.outcome.to_string());
    Some(Vec::from_iter(pull.into_iter().chain([reason])).join("; "))
}
