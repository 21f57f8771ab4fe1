//! `agentd search`.

use agentd_core::text::printable;
use agentd_protocol::api::{FoundTask, SearchQuery};
use anyhow::Result;

use crate::arguments::Search;
use crate::client::Client;
use crate::clock::local_time;
use crate::console::{print, print_json, tell};
use crate::render;

pub async fn list(client: &Client, Search { text, more, limit, format }: Search) -> Result<()> {
    let query = SearchQuery { text: format!("{text} {}", more.join(" ")), limit: Some(limit) };
    let found: Vec<FoundTask> = client.get(&["search"], &query).await?;
    if format.json {
        return print_json(&found);
    }
    if found.is_empty() {
        return print("No task matches.");
    }

    // One table for all, so that its columns line up across the excerpts between its rows.
    let headings = render::table(found.iter().map(heading));
    let mut lines = Vec::new();
    for (heading, task) in headings.lines().zip(&found) {
        lines.push(heading.to_owned());
        for excerpt in &task.matches {
            lines.push(format!("    {}: {}", excerpt.field, printable(&excerpt.text)));
        }
    }
    print(lines.join("\n"))?;

    if found.len() == limit as usize {
        tell(&format!("these are the newest {limit}; --limit shows more"));
    }
    Ok(())
}

fn heading(FoundTask { task, .. }: &FoundTask) -> [String; 5] {
    [
        render::short_id(task.task_id),
        local_time(task.end_timestamp.unwrap_or(task.queued_timestamp)),
        task.profile.to_string(),
        task.state.to_string(),
        render::title(&task.title),
    ]
}
