//! The tables and sentences that several commands share. Every cell is made printable here.

use std::time::Duration;

use agentd_core::metering::Usage;
use agentd_core::names::SessionId;
use agentd_core::summary::{Masking, Summary};
use agentd_core::task::{TaskId, WaitKind};
use agentd_core::text::{count, printable, shorten};
use agentd_protocol::api::{Paused, Session, Task, WaitsFor};
use comfy_table::{Table, presets};

use crate::clock::now;

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub fn table_with_header<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    table(std::iter::once(header.map(String::from)).chain(rows))
}

pub fn key(task: &Task) -> String {
    shorten(task.work_unit.as_deref().unwrap_or_default(), 40).into()
}

fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

pub fn time_taken(summary: &Summary) -> Option<String> {
    let start = summary.start_timestamp?;
    let end = summary.result.as_ref().map_or_else(now, |result| result.end_timestamp);
    Some(duration(end.since(start)))
}

/// The outcome, or what the session is doing.
pub fn status(session: &Session) -> String {
    match &session.summary.result {
        Some(result) => result.ending.outcome.to_string(),
        None if !session.waiting.is_empty() || session.waits_for.is_some() => "waiting".into(),
        None if session.stalled => "stalled".into(),
        None => session.state.to_string(),
    }
}

/// Enough of the id to name it in a command.
pub fn short_id(id: SessionId) -> String {
    format!("{:.8}", id.to_string())
}

pub fn title(title: &str) -> String {
    shorten(title, 60).into()
}

pub fn waits_for(waits_for: &WaitsFor, task: TaskId) -> String {
    match waits_for.kind {
        WaitKind::Answer => format!("asks: {}", waits_for.text),
        _ => waits_for.sentence(task),
    }
}

/// What the session, or the task that it has parked, waits for now.
pub fn wait_of(Session { summary, waiting, waits_for: wait, .. }: &Session) -> Option<String> {
    match wait {
        _ if !waiting.is_empty() => Some(comma_list(waiting)),
        Some(wait) => Some(waits_for(wait, summary.task_id())),
        None => None,
    }
}

pub fn how_to_answer(task: TaskId) -> String {
    format!("agentd say {} TEXT answers", short_id(task))
}

pub fn paused(Paused { all, profiles }: &Paused) -> Option<String> {
    let what = if *all {
        "every schedule and webhook".to_owned()
    } else if profiles.is_empty() {
        return None;
    } else {
        comma_list(profiles)
    };
    Some(format!("Paused: {what}. agentd unpause lets them fire again."))
}

pub fn comma_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let words: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    words.join(", ")
}

/// The outcome with its reason.
pub fn ending(summary: &Summary) -> String {
    let Some(result) = &summary.result else { return "not ended".into() };

    let outcome = result.ending.outcome;
    let time = time_taken(summary).unwrap_or_default();
    match &result.ending.reason {
        Some(reason) => format!("{outcome} after {time}: {reason}"),
        None => format!("{outcome} after {time}"),
    }
}

pub fn changes(summary: &Summary) -> String {
    let Some(result) = &summary.result else { return "saved when the session ends".into() };

    let changes = &result.changes;
    let more = match &changes.refs[..] {
        [] if changes.kept_checkout.is_some() => return "none could be saved in the record".into(),
        [] => return "none: the session changed nothing".into(),
        [_] => String::new(),
        [_, others @ ..] => {
            format!(", with more on {}", comma_list(others.iter().map(|saved| &saved.source)))
        }
    };

    let files = count(changes.files, "file");
    let id = summary.short_id();
    format!("{files} changed{}; see agentd diff {id} and agentd apply {id}", shorten(&more, 200))
}

/// What someone who takes the session's work must know.
pub fn warnings(summary: &Summary) -> Vec<String> {
    let mut warnings = Vec::new();
    let Some(result) = &summary.result else { return warnings };

    for name in &result.changes.credentials_found {
        warnings.push(format!(
            "warning: the changes contain the credential {name}; do not push them, and consider \
             replacing it"
        ));
    }
    if let Some(kept) = &result.changes.kept_checkout {
        warnings.push(format!(
            "warning: not all of the work is in the record ({}); the checkout is kept at {}",
            kept.reason, kept.path
        ));
    }
    if let Some(unfinished) = result.changes.unfinished {
        warnings.push(format!("warning: {unfinished}"));
    }
    if result.masking == Masking::Incomplete {
        warnings.push(
            "warning: masking is incomplete: the session's credentials were no longer known when \
             its files were searched"
                .to_owned(),
        );
    }
    warnings
}

/// `None` if no model was called.
pub fn usage(usage: &Usage) -> Option<String> {
    if usage.calls == 0 {
        return None;
    }

    let calls = count(usage.calls as usize, "model call");
    let input = usage.tokens.input_tokens;
    let output = usage.tokens.output_tokens;
    let cached = usage.tokens.cache_read_tokens.saturating_add(usage.tokens.cache_write_tokens);
    let cost = match usage.usd {
        Some(usd) => format!("${usd:.4}"),
        None if usage.usd_by_day.is_empty() => "no price".into(),
        None => format!("${:.4} and unpriced calls", usage.priced_usd()),
    };
    Some(format!("{calls}: {input} input, {output} output and {cached} cached tokens, {cost}"))
}

#[cfg(test)]
mod tests {
    use agentd_core::metering::Tokens;

    use super::*;

    #[test]
    fn one_call_without_a_price_does_not_hide_the_cost_of_the_others() {
        let mut spent = Usage::default();
        for (usd, shown) in [(None, "no price"), (Some(2.0), "$2.0000 and unpriced calls")] {
            spent.add(Tokens::default(), usd, Default::default());
            assert!(usage(&spent).unwrap().ends_with(shown));
        }
    }
}
