//! One session in full, as `agentd show` prints it.

use std::collections::BTreeSet;

use agentd_core::network::HostTraffic;
use agentd_core::summary::{LeftOut, SessionResult, Summary};
use agentd_core::task::Wake;
use agentd_core::text::{count, printable, shorten};
use agentd_core::units::show_size;
use agentd_protocol::api::Session;

use crate::clock::local_time;
use crate::render::{self, comma_list};

pub fn describe(session: &Session) -> String {
    let summary = &session.summary;
    let result = summary.result.as_ref();
    let activity = result.map(|result| &result.activity).or(session.so_far.as_ref());

    // A row without a value is not shown.
    let rows = [
        ("Session", Some(summary.session_id.to_string())),
        ("Task", Some(summary.task_id().to_string())),
        ("Title", summary.task.title.clone()),
        ("Profile", Some(summary.profile.to_string())),
        ("State", Some(state(session))),
        ("Waiting", waiting(session)),
        ("Outcome", result.map(|_| render::ending(summary))),
        ("Trigger", Some(summary.trigger.to_string())),
        ("Woken by", summary.task.wake.as_ref().map(wake)),
        ("Spawned by", summary.task.spawned_by().map(|id| id.to_string())),
        ("After", list(&summary.task.after)),
        ("Conflicts", list(&summary.task.conflicts).as_deref().map(excerpt)),
        ("Resumes", summary.parent.filter(|_| summary.retry_of.is_none()).map(|id| id.to_string())),
        ("Retry of", retry_of(summary)),
        ("Retried as", result.and_then(|result| result.retried_as).map(|id| id.to_string())),
        ("Successor", session.successor.map(|id| id.to_string())),
        ("Work unit", summary.work_unit.clone()),
        ("Request", summary.request.as_deref().map(excerpt)),
        ("Model", model(summary)),
        ("Answer", result.and_then(|result| result.answer.as_deref()).map(excerpt)),
        ("Inputs", list(&summary.inputs)),
        ("Repository", Some(repository(summary))),
        ("Image", Some(summary.image.to_string())),
        ("Credentials", list(&summary.credentials)),
        ("Network", Some(summary.network.mode.to_string())),
        ("Usage", activity.and_then(|activity| render::usage(&activity.usage))),
        ("Queued", Some(local_time(summary.queued_timestamp))),
        ("Started", summary.start_timestamp.map(local_time)),
        ("Ended", result.map(|result| local_time(result.end_timestamp))),
        ("Output", result.map(output_size)),
        ("Changes", Some(render::changes(summary))),
        ("Publishing", session.publication.as_ref().map(|push| push.sentence(summary))),
        ("Pull request", summary.task.pull_request.as_ref().map(|pull| pull.url.clone())),
        ("Left out", result.and_then(|result| left_out(&result.left_out))),
        ("Record", summary.start_timestamp.map(|_| session.record.display().to_string())),
    ];
    let rows = rows.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]));

    let mut text = render::table(rows);
    if let Some(activity) = activity
        && !activity.hosts.is_empty()
    {
        text += &format!("\n\n{}", hosts(&activity.hosts));
    }
    for warning in render::warnings(summary) {
        text += &format!("\n{}", printable(&warning));
    }
    text
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let list = comma_list(items);
    if list.is_empty() { None } else { Some(list) }
}

fn excerpt(text: &str) -> String {
    shorten(text, 400).into_owned()
}

fn state(Session { state, stalled, .. }: &Session) -> String {
    if *stalled { format!("{state}, and stalled") } else { state.to_string() }
}

/// A push that waits has a row of its own.
fn waiting(session: &Session) -> Option<String> {
    if session.publication.is_some() { None } else { render::wait_of(session) }
}

fn wake(Wake { cause, text, .. }: &Wake) -> String {
    format!("{cause}: {}", excerpt(text.trim()))
}

fn retry_of(summary: &Summary) -> Option<String> {
    let earlier = summary.retry_of?;
    Some(format!("{earlier} (this is attempt {})", summary.attempt))
}

fn model(summary: &Summary) -> Option<String> {
    let agent = summary.agent.as_ref()?;
    Some(format!("{} at {}", agent.model, agent.base_url))
}

fn repository(summary: &Summary) -> String {
    let mut text = summary.repo_url.to_string();
    if let Some(branch) = &summary.branch {
        text += &format!(" on {branch}");
    }
    if let Some(commit) = &summary.commit {
        text += &format!(" at {commit:.12}");
    }
    text
}

fn output_size(result: &SessionResult) -> String {
    let size = show_size(result.output.bytes);
    match result.output.omitted_bytes {
        0 => size,
        omitted => format!("{size}, of which {} are left out", show_size(omitted)),
    }
}

fn left_out(left_out: &LeftOut) -> Option<String> {
    if left_out.count == 0 {
        return None;
    }

    let first = left_out.entries.iter().take(3);
    let examples = first.map(|entry| format!("{} ({})", shorten(&entry.path, 60), entry.reason));
    Some(format!("{}: {}", count(left_out.count, "path"), comma_list(examples)))
}

/// The allowlist holds only the hosts that answered: a session may ask for any name.
fn hosts(hosts: &[HostTraffic]) -> String {
    let header = ["HOST", "CONNECTIONS", "REFUSED", "SENT", "RECEIVED"];
    let rows = hosts.iter().map(|host| {
        [
            host.target.to_string(),
            host.connections.to_string(),
            host.refused.to_string(),
            show_size(host.bytes_sent),
            show_size(host.bytes_received),
        ]
    });
    let table = render::table_with_header(header, rows);

    let answered = hosts.iter().filter(|host| host.bytes_received > 0);
    let rules: BTreeSet<String> = answered.map(|host| host.target.as_rule()).collect();
    let allow = Vec::from_iter(rules);
    format!(
        "{table}\n\nTo allow just what it reached:\nnetwork = {{ mode = \"allowlist\", allow = \
         {allow:?} }}"
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_suggested_allowlist_has_only_hosts_that_answered() {
        let host = |name: &str, received: u64| {
            let counts = json!({ "host": name, "port": 443, "connections": 1, "refused": 0, "bytes_sent": 0, "bytes_received": received });
            serde_json::from_value(counts).unwrap()
        };
        let shown = hosts(&[host("reached.test", 9), host("unresolved.test", 0)]);
        assert!(shown.ends_with("allow = [\"reached.test\"] }"), "{shown}");
    }
}
