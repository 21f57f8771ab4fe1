//! `agentd retry`.

use std::process::ExitCode;

use agentd_core::names::SessionId;
use agentd_core::text::printable;
use agentd_core::units::Timestamp;
use agentd_protocol::api::{RetryRequest, Session, Task};
use anyhow::Result;

use crate::arguments::Retry;
use crate::client::{Client, ConnectionLost};
use crate::clock::local_time;
use crate::console::{print, print_json, tell};
use crate::failure::fail;
use crate::history::History;
use crate::render;

/// A task that is refused does not keep the others from their turn.
pub async fn retry(
    client: &Client,
    Retry { ids, failed, since, format }: Retry,
) -> Result<ExitCode> {
    let ids = if failed { failed_since(client, since).await? } else { ids };

    let mut code = ExitCode::SUCCESS;
    let mut started = Vec::new();
    for id in &ids {
        match retry_one(client, id).await {
            Ok((_, session)) if format.json => started.push(session),
            Ok((task, session)) => print(format!(
                "Task {} goes on as session {}: {}",
                render::short_id(task.task_id),
                session.summary.session_id,
                printable(&render::title(&task.title))
            ))?,
            Err(error) if error.is::<ConnectionLost>() => return Err(error),
            Err(error) => code = fail(&error),
        }
    }

    if format.json {
        print_json(&started)?;
    }
    Ok(code)
}

async fn failed_since(client: &Client, since: Timestamp) -> Result<Vec<String>> {
    let history = History::since(client, since).await?;
    let ids: Vec<_> = history
        .failures()
        .iter()
        .filter_map(|task| task.sessions.last())
        .map(SessionId::to_string)
        .collect();
    if ids.is_empty() {
        let since = local_time(since);
        tell(&format!("no failure since {since} is left to retry; --since looks further back"));
    }
    Ok(ids)
}

async fn retry_one(client: &Client, id: &str) -> Result<(Task, Session)> {
    let task: Task = client.get(&["tasks", id], &()).await?;
    // By the time of a repeat, `last` may mean another.
    let id = task.sessions.last().unwrap_or(&task.task_id).to_string();
    let request = RetryRequest { session_id: Some(SessionId::new_v4()) };
    let session = client.post(&["tasks", &id, "retry"], &request).await?;
    Ok((task, session))
}
