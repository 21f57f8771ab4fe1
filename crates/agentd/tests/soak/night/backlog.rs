//! Forty tasks on two repositories, ten of which spawn a child.

use serde_json::{Value, json};

use super::world::PLAN;

pub const PROFILES: [&str; 2] = ["site", "api"];
const TASKS: usize = 40;

pub struct Planned {
    pub key: String,
    pub profile: &'static str,
    /// Keys.
    pub after: Vec<String>,
    pub asks: bool,
    pub child: Option<String>,
}

pub fn plan(random: &mut fastrand::Rng) -> Vec<Planned> {
    let key = |number: usize| format!("task-{number}");
    let task = |number: usize| Planned {
        key: key(number),
        profile: PROFILES[number % 2],
        after: match number {
            0..8 => Vec::new(),
            _ => (0..random.usize(..3)).map(|_| key(random.usize(..number))).collect(),
        },
        asks: number.is_multiple_of(3),
        child: (number % 8 < 2).then(|| format!("child-{number}")),
    };
    (0..TASKS).map(task).collect()
}

pub fn to_toml(tasks: &[Planned]) -> String {
    let table = |task: &Planned| {
        let Planned { key, profile, after, .. } = task;
        let request = json!(request(task));
        format!(
            "[[tasks]]\nkey = {key:?}\nprofile = {profile:?}\nafter = {after:?}\nrequest = {request}\n"
        )
    };
    tasks.iter().map(table).collect()
}

fn request(task: &Planned) -> String {
    let mut calls =
        vec![bash(format!("echo begun >> {0}; ls /shared > /shared/saw-{0}", task.key))];
    if task.asks {
        calls.push(json!(["ask_operator", { "question": "May I go on?" }]));
    }
    if let Some(child) = &task.child {
        let mut of_child = vec![finish(child)];
        if !task.asks {
            of_child.insert(0, json!(["ask_operator", { "question": "May the child go on?" }]));
        }
        let request = format!("{PLAN}{}", json!(of_child));
        calls.push(
            json!(["start_task", { "profile": task.profile, "request": request, "title": child }]),
        );
        calls.push(json!(["wait_tasks", {}]));
        calls.push(bash(format!("for branch in $(git branch --list 'agentd/*'); do git show $branch:{child} > {child}; done")));
    }
    calls.push(finish(&task.key));
    format!("{PLAN}{}", json!(calls))
}

/// The shared folder counts how often that has run, whatever becomes of the clone.
fn finish(key: &str) -> Value {
    bash(format!("echo done >> {key}; echo >> /shared/{key}"))
}

fn bash(command: String) -> Value {
    json!(["bash", { "command": command }])
}
