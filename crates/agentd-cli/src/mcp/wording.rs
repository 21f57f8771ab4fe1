//! Tasks, as the host's tools describe them to a model.

use agentd_core::text::{printable, shorten};
use agentd_protocol::api::{Session, Task};

use super::watch::Standing;
use crate::{render, tasks};

const MOST_LISTED: usize = 100;

/// Newest first, so that what is left out is old.
pub fn list(tasks: &[Task]) -> String {
    if tasks.is_empty() {
        return "No task matches.".into();
    }

    let mut lines: Vec<String> = tasks.iter().rev().take(MOST_LISTED).map(list_line).collect();
    if tasks.len() > MOST_LISTED {
        lines.push(format!("[{} older tasks are left out.]", tasks.len() - MOST_LISTED));
    }
    lines.join("\n")
}

fn list_line(task: &Task) -> String {
    let mut line = heading(task);
    if let Some(parent) = task.spawned_by {
        line += &format!("; a child of {}", render::short_id(parent));
    }
    if let Some(why) = tasks::why(task) {
        line += &format!("; {}", printable(&shorten(&why, 150)));
    }
    line
}

fn heading(task: &Task) -> String {
    let title = render::title(&task.title);
    format!("{} in {} ({}): {}", task.task_id, task.profile, printable(&title), task.state)
}

pub fn standing(standing: &Standing, last_words: &str) -> String {
    let Standing { task, latest, stuck_children } = standing;
    let mut lines = vec![heading(task)];
    if !task.state.is_open() {
        lines.extend(result(latest, last_words));
        return lines.join("\n");
    }

    match &task.waits_for {
        Some(wait) => lines.push(render::waits_for(wait, task.task_id)),
        None => lines.extend_from_slice(&latest.waiting),
    }
    if latest.stalled {
        lines.push("It has stalled.".into());
    }
    for child in stuck_children {
        lines.push(format!("Its child {}", heading(child)));
        lines.extend(tasks::why(child));
    }

    let advice = if standing.needs_operator() {
        "It cannot go on by itself. Answer a question with `say`, to the task that asks; take \
         anything else to your user."
    } else {
        "It has not ended yet. Call `wait` again."
    };
    lines.push(advice.into());
    lines.join("\n")
}

fn result(session: &Session, last_words: &str) -> Vec<String> {
    let summary = &session.summary;
    let mut lines = vec![
        format!("Outcome: {}", render::ending(summary)),
        format!("Changes: {}", render::changes(summary)),
    ];
    lines.extend(render::warnings(summary));
    lines.extend(session.publication.iter().map(|publication| publication.sentence(summary)));
    if !last_words.trim().is_empty() {
        lines.push(format!("Its last words:\n{}", last_words.trim_end()));
    }
    lines
}
