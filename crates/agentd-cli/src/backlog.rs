//! `agentd add`.

use std::path::Path;

use agentd_config::{MAX_BYTES, Problem, host_at, parse_backlog};
use agentd_core::text::count;
use agentd_protocol::api::{AddedTask, Backlog};
use anyhow::Result;

use crate::arguments::Format;
use crate::client::Client;
use crate::console::{print, print_json};
use crate::failure::Failure;
use crate::files::read_text;
use crate::render;

pub async fn add(client: &Client, path: &Path, format: Format) -> Result<()> {
    let added: Vec<AddedTask> = client.post(&["tasks"], &read(path)?).await?;
    if format.json {
        return print_json(&added);
    }

    if !added.is_empty() {
        let header = ["ID", "KEY", "PROFILE", "STATE", "TITLE"];
        print(render::table_with_header(header, added.iter().map(row)))?;
    }

    let new = added.iter().filter(|task| task.is_new).count();
    match added.len() - new {
        0 => print(format!("Added {}.", count(new, "task"))),
        known => print(format!("Added {}, and knew {known} already.", count(new, "task"))),
    }
}

fn read(path: &Path) -> Result<Backlog> {
    let text = read_text("the backlog", path, MAX_BYTES)?;
    // For stdin, this is the current folder.
    let mut folder = std::path::absolute(path)?;
    folder.pop();

    let invalid = |problems: Vec<Problem>| {
        let number = count(problems.len(), "problem");
        let message = format!("nothing is queued: the backlog {} has {number}:", path.display());
        let details = problems.iter().map(Problem::to_string).collect();
        Failure { details, ..Failure::usage(message) }
    };
    Ok(parse_backlog(&text, &host_at(folder)).map_err(invalid)?)
}

fn row(AddedTask { task, is_new }: &AddedTask) -> [String; 5] {
    let mark = if *is_new { "" } else { " (known)" };
    [
        render::short_id(task.task_id),
        render::key(task),
        task.profile.to_string(),
        format!("{}{mark}", task.state),
        render::title(&task.title),
    ]
}
