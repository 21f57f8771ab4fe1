//! Sessions as tables and sentences. Every cell is made printable here.

use std::collections::BTreeSet;
use std::time::Duration;

use agentd_core::metering::Usage;
use agentd_core::network::HostTraffic;
use agentd_core::summary::{Masking, Summary};
use agentd_core::text::{count, printable, shorten};
use agentd_core::units::{Timestamp, show_size};
use agentd_protocol::api::{Paused, Session, SkippedFire};
use comfy_table::{Table, presets};

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub fn local_time(time: Timestamp) -> String {
    time.utc().with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M:%S").to_string()
}

fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

fn time_taken(summary: &Summary) -> Option<String> {
    let end = summary.result.as_ref().map_or_else(crate::now, |result| result.end_timestamp);
    Some(duration(end.since(summary.start_timestamp?)))
}

/// The outcome, or what the session is doing.
pub fn status(session: &Session) -> String {
    match &session.summary.result {
        Some(result) => result.ending.outcome.to_string(),
        None if !session.waiting.is_empty() => "waiting".into(),
        None if session.stalled => "stalled".into(),
        None => session.state.to_string(),
    }
}

pub fn paused(Paused { all, profiles }: &Paused) -> Option<String> {
    let names: Vec<&str> = profiles.iter().map(|name| name.as_str()).collect();
    let what = if *all {
        Some("every schedule and webhook".to_owned())
    } else {
        (!names.is_empty()).then(|| names.join(", "))
    };
    what.map(|what| format!("Paused: {what}. agentd unpause lets them fire again."))
}

pub fn sessions(sessions: &[Session]) -> String {
    let row = |session: &Session| {
        let summary = &session.summary;
        let task =
            session.waiting.first().or(summary.work_unit.as_ref()).or(summary.request.as_ref());
        [
            summary.short_id(),
            summary.profile.to_string(),
            status(session),
            summary.trigger.to_string(),
            summary.start_timestamp.map_or("-".into(), local_time),
            time_taken(summary).unwrap_or("-".into()),
            task.map(|task| shorten(task, 70).into_owned()).unwrap_or_default(),
        ]
    };
    let header =
        ["ID", "PROFILE", "STATUS", "TRIGGER", "STARTED", "TIME", "TASK"].map(String::from);
    table([header].into_iter().chain(sessions.iter().map(row)))
}

pub fn skipped_fires(fires: &[SkippedFire]) -> String {
    if fires.is_empty() {
        return "No fire has been skipped.".into();
    }
    let rows = fires
        .iter()
        .map(|fire| [local_time(fire.timestamp), fire.profile.to_string(), fire.cause.clone()]);
    table([["SKIPPED", "PROFILE", "CAUSE"].map(String::from)].into_iter().chain(rows))
}

/// The outcome with its reason.
pub fn ending(summary: &Summary) -> String {
    let Some(result) = &summary.result else { return "not ended".into() };
    let reason =
        result.ending.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} after {}{reason}", result.ending.outcome, time_taken(summary).unwrap_or_default())
}

pub fn changes(summary: &Summary) -> String {
    let Some(result) = &summary.result else { return "saved when the session ends".into() };
    let (changes, id) = (&result.changes, summary.short_id());
    let others = match changes.refs.len() {
        0 if changes.kept_checkout.is_some() => return "none could be saved in the record".into(),
        0 => return "none: the session changed nothing".into(),
        1 => String::new(),
        _ => format!(
            ", with more on {}",
            changes.refs[1..]
                .iter()
                .map(|saved| saved.source.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        ),
    };
    format!(
        "{} changed{}; see agentd diff {id} and agentd apply {id}",
        count(changes.files, "file"),
        shorten(&others, 200)
    )
}

/// What someone who takes the session's work must know.
pub fn warnings(summary: &Summary) -> Vec<String> {
    let Some(result) = &summary.result else { return Vec::new() };
    let found = result.changes.credentials_found.iter().map(|name| {
        format!(
            "warning: the changes contain the credential {name}; do not push them, and consider \
             replacing it"
        )
    });
    let kept = result.changes.kept_checkout.iter().map(|kept| {
        format!(
            "warning: not all of the work is in the record ({}); the checkout is kept at {}",
            kept.reason, kept.path
        )
    });
    let unmasked = (result.masking == Masking::Incomplete).then(|| {
        "warning: masking is incomplete: the session's credentials were no longer known when its \
         files were searched"
            .to_owned()
    });
    let unfinished = result.changes.unfinished.map(|unfinished| format!("warning: {unfinished}"));
    found.chain(kept).chain(unfinished).chain(unmasked).collect()
}

pub fn usage(usage @ Usage { tokens, calls, usd, .. }: &Usage) -> Option<String> {
    let cached = tokens.cache_read_tokens.saturating_add(tokens.cache_write_tokens);
    let cost = match usd {
        Some(usd) => format!("${usd:.4}"),
        None if usage.usd_by_day.is_empty() => "no price".into(),
        None => format!("${:.4} and unpriced calls", usage.priced_usd()),
    };
    (*calls > 0).then(|| {
        format!(
            "{}: {} input, {} output and {cached} cached tokens, {cost}",
            count(*calls as usize, "model call"),
            tokens.input_tokens,
            tokens.output_tokens
        )
    })
}

/// The allowlist holds only the hosts that answered: a session may ask for any name.
fn hosts(hosts: &[HostTraffic]) -> String {
    if hosts.is_empty() {
        return String::new();
    }
    let row = |host: &HostTraffic| {
        [
            host.target.to_string(),
            host.connections.to_string(),
            host.refused.to_string(),
            show_size(host.bytes_sent),
            show_size(host.bytes_received),
        ]
    };
    let header = ["HOST", "CONNECTIONS", "REFUSED", "SENT", "RECEIVED"].map(String::from);
    let reached: BTreeSet<String> = hosts
        .iter()
        .filter(|host| host.bytes_received > 0)
        .map(|host| host.target.as_rule())
        .collect();
    let allow = Vec::from_iter(reached);
    format!(
        "\n\n{}\n\nTo allow just what it reached:\nnetwork = {{ mode = \"allowlist\", allow = \
         {allow:?} }}",
        table([header].into_iter().chain(hosts.iter().map(row)))
    )
}

pub fn description(
    Session { summary, state, record, so_far, waiting, stalled, publication, .. }: &Session,
) -> String {
    let result = summary.result.as_ref();
    let list = |words: Vec<String>| Some(words.join(", ")).filter(|list| !list.is_empty());
    let at = summary.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
    let on = summary.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    let output = result.map(|result| match result.output.omitted_bytes {
        0 => show_size(result.output.bytes),
        omitted => format!(
            "{}, of which {} are left out",
            show_size(result.output.bytes),
            show_size(omitted)
        ),
    });
    let left_out = result.map(|result| &result.left_out).filter(|left_out| left_out.count > 0).map(
        |left_out| {
            let first = left_out
                .entries
                .iter()
                .take(3)
                .map(|entry| format!("{} ({})", shorten(&entry.path, 60), entry.reason));
            format!("{}: {}", count(left_out.count, "path"), first.collect::<Vec<_>>().join(", "))
        },
    );
    let activity = result.map(|result| &result.activity).or(so_far.as_ref());
    let rows = [
        ("Session", Some(summary.session_id.to_string())),
        ("Profile", Some(summary.profile.to_string())),
        ("State", Some(format!("{state}{}", if *stalled { ", and stalled" } else { "" }))),
        ("Waiting", list(waiting.clone()).filter(|_| result.is_none())),
        ("Outcome", result.map(|_| ending(summary))),
        ("Trigger", Some(summary.trigger.to_string())),
        ("Resumes", summary.parent.map(|id| id.to_string())),
        (
            "Retry of",
            summary.retry_of.map(|id| format!("{id} (this is attempt {})", summary.attempt)),
        ),
        ("Retried as", result.and_then(|result| result.retried_as).map(|id| id.to_string())),
        ("Work unit", summary.work_unit.clone()),
        ("Request", summary.request.as_ref().map(|request| shorten(request, 400).into_owned())),
        (
            "Model",
            summary.agent.as_ref().map(|agent| format!("{} at {}", agent.model, agent.base_url)),
        ),
        ("Answer", result.and_then(|result| Some(shorten(result.answer.as_ref()?, 400).into()))),
        ("Inputs", list(summary.inputs.iter().map(ToString::to_string).collect())),
        ("Repository", Some(format!("{}{on}{at}", summary.repo_url))),
        ("Image", Some(summary.image.to_string())),
        ("Credentials", list(summary.credentials.iter().map(ToString::to_string).collect())),
        ("Network", Some(summary.network.mode.to_string())),
        ("Usage", activity.and_then(|activity| usage(&activity.usage))),
        ("Queued", Some(local_time(summary.queued_timestamp))),
        ("Started", summary.start_timestamp.map(local_time)),
        ("Ended", result.map(|result| local_time(result.end_timestamp))),
        ("Output", output),
        ("Changes", Some(changes(summary))),
        ("Publishing", publication.as_ref().map(|publication| publication.sentence(summary))),
        ("Left out", left_out),
        ("Record", summary.start_timestamp.map(|_| record.display().to_string())),
    ];
    let rows = rows.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]));
    let text = table(rows) + &activity.map(|activity| hosts(&activity.hosts)).unwrap_or_default();
    warnings(summary).iter().fold(text, |text, warning| text + "\n" + &printable(warning))
}

#[cfg(test)]
mod tests {
    use agentd_core::metering::Tokens;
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

    #[test]
    fn one_call_without_a_price_does_not_hide_the_cost_of_the_others() {
        let mut spent = Usage::default();
        for (usd, shown) in [(None, "no price"), (Some(2.0), "$2.0000 and unpriced calls")] {
            spent.add(Tokens::default(), usd, Default::default());
            assert!(usage(&spent).unwrap().ends_with(shown));
        }
    }
}
