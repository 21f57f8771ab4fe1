//! `agentd report`: the morning's digest.

use std::collections::BTreeMap;

use agentd_core::names::SessionId;
use agentd_core::publish::Status;
use agentd_core::task::{TaskId, WaitKind};
use agentd_core::text::{count, printable, shorten};
use agentd_core::units::Timestamp;
use agentd_protocol::api::{Overview, Paused, Session, SkippedFire, Task};
use anyhow::Result;
use serde::Serialize;

use crate::arguments::Format;
use crate::client::Client;
use crate::clock::local_time;
use crate::console::{print, print_json};
use crate::history::History;
use crate::render;

/// A longer section is cut, but not in JSON.
const MAX_ROWS: usize = 30;

#[derive(Default, Serialize)]
struct Report {
    profiles: BTreeMap<String, Totals>,
    tasks: usize,
    /// For the operator.
    waiting: Vec<Item>,
    /// For what will come by itself.
    on_hold: Vec<Item>,
    failed: Vec<Item>,
    changed: Vec<Item>,
    /// Refusals by host and port.
    refused: BTreeMap<String, u64>,
    skipped_fires: usize,
    paused: Paused,
    /// By profile, why its forge cannot be followed now.
    forge_trouble: BTreeMap<String, String>,
}

#[derive(Default, Serialize)]
struct Totals {
    /// By outcome, or by state until there is one.
    sessions: BTreeMap<String, usize>,
    tokens: u64,
    usd: f64,
    has_unpriced_calls: bool,
}

#[derive(Serialize)]
struct Item {
    task_id: TaskId,
    title: String,
    session_id: SessionId,
    profile: String,
    text: String,
}

pub async fn print_report(client: &Client, since: Timestamp, format: Format) -> Result<()> {
    let history = History::since(client, since).await?;
    let unpublished: Vec<Session> = client.get(&["unpublished"], &()).await?;
    let skipped: Vec<SkippedFire> = client.get(&["skipped-fires"], &()).await?;
    let paused = client.get(&["pause"], &()).await?;

    let skipped_fires = skipped.iter().filter(|fire| fire.timestamp >= since).count();
    let tasks = history.tasks.len();
    let mut report = Report { tasks, skipped_fires, paused, ..Report::default() };
    for profile in client.get::<Overview>(&["overview"], &()).await?.profiles {
        report.forge_trouble.extend(profile.forge_trouble.map(|it| (profile.name.to_string(), it)));
    }
    for session in history.sessions.values() {
        report.add_to_totals(session);
    }
    for task in &history.tasks {
        report.add_waits(task, history.sessions_of(task).next_back());
        report.add_changes(task, history.sessions_of(task));
    }
    for task in history.failures() {
        if let Some(last) = history.sessions_of(task).next_back() {
            report.failed.push(item(task, Some(last), render::ending(&last.summary)));
        }
    }
    for session in &unpublished {
        report.add_unpublished(session, since);
    }

    if format.json { print_json(&report) } else { print(report.text(since)) }
}

/// Without a `session`, it is about the task's newest.
fn item(task: &Task, session: Option<&Session>, text: String) -> Item {
    let newest = task.sessions.last().copied().unwrap_or(task.task_id);
    Item {
        task_id: task.task_id,
        title: task.title.clone(),
        session_id: session.map_or(newest, |session| session.summary.session_id),
        profile: task.profile.to_string(),
        text,
    }
}

impl Report {
    fn add_to_totals(&mut self, session: &Session) {
        let totals = self.profiles.entry(session.summary.profile.to_string()).or_default();
        *totals.sessions.entry(render::status(session)).or_default() += 1;

        let final_activity = session.summary.result.as_ref().map(|result| &result.activity);
        let Some(activity) = final_activity.or(session.so_far.as_ref()) else { return };
        totals.tokens = totals.tokens.saturating_add(activity.usage.tokens.total());
        totals.usd += activity.usage.priced_usd();
        totals.has_unpriced_calls |= activity.usage.usd.is_none();

        for host in activity.hosts.iter().filter(|host| host.refused > 0) {
            *self.refused.entry(host.target.to_string()).or_default() += host.refused;
        }
    }

    fn add_waits(&mut self, task: &Task, last: Option<&Session>) {
        let mut needs = Vec::new();
        if let Some(session) = last.filter(|session| session.summary.result.is_none()) {
            needs.extend(session.waiting.iter().cloned());
            if session.stalled {
                needs.push("has stalled".to_owned());
            }
        }

        if let Some(waits_for) = &task.waits_for {
            let text = render::waits_for(waits_for, task.task_id);
            needs.retain(|need| *need != text);
            if !waits_for.needs_operator {
                // A push that waits is listed by itself.
                if waits_for.kind != WaitKind::Review {
                    self.on_hold.push(item(task, None, text));
                }
            } else if waits_for.kind == WaitKind::Answer {
                let remedy = render::how_to_answer(task.task_id);
                needs.insert(0, format!("{text} ({remedy})"));
            } else {
                needs.insert(0, text);
            }
        }
        self.waiting.extend(needs.into_iter().map(|need| item(task, None, need)));
    }

    /// Each session starts from the work of the one before, so the last that saved any has it all.
    fn add_changes<'a>(
        &mut self,
        task: &Task,
        sessions: impl DoubleEndedIterator<Item = &'a Session>,
    ) {
        let mut ran = sessions.rev().filter(|session| session.summary.was_prepared());
        let last = ran.find_map(|session| Some((session, session.summary.result.as_ref()?)));

        let Some((session, _)) = last.filter(|(_, result)| !result.changes.is_empty()) else {
            return;
        };
        self.changed.push(item(task, Some(session), describe_changes(task, session)));

        if let Some(publication) = &session.publication
            && matches!(publication.status, Status::Withheld { .. })
        {
            let id = render::short_id(task.task_id);
            let cause = publication.sentence(&session.summary);
            let text = format!("{cause} (agentd say {id} TEXT has the task go on)");
            self.waiting.push(item(task, Some(session), text));
        }
    }

    /// However old, an approval still needs someone. A failed push is told of once, and one that is
    /// still due needs nobody.
    fn add_unpublished(&mut self, session: &Session, since: Timestamp) {
        let Some(publication) = &session.publication else { return };
        if publication.status == Status::Pushing {
            return;
        }

        let summary = &session.summary;
        let is_recent = summary.result.as_ref().is_some_and(|result| result.end_timestamp >= since);
        if is_recent || !session.waiting.is_empty() {
            self.waiting.push(Item {
                task_id: summary.task_id(),
                title: summary.title(),
                session_id: summary.session_id,
                profile: summary.profile.to_string(),
                text: publication.sentence(summary),
            });
        }
    }

    fn text(&self, since: Timestamp) -> String {
        let sessions = self.profiles.values().flat_map(|totals| totals.sessions.values()).sum();
        let mut parts = vec![format!(
            "Since {}: {}, {}, {}.",
            local_time(since),
            count(self.tasks, "task"),
            count(sessions, "session"),
            count(self.skipped_fires, "skipped fire")
        )];

        parts.extend(render::paused(&self.paused));
        for (profile, cause) in &self.forge_trouble {
            parts.push(format!("The forge of {profile} cannot be followed: {}", printable(cause)));
        }
        if sessions > 0 {
            parts.push(self.totals_table());
        }
        parts.extend(item_section("Waiting for you", &self.waiting));
        parts.extend(item_section("Waiting for something else", &self.on_hold));
        let remedy = "\n  agentd retry ID tries a task again, from its work.";
        parts.extend(item_section("Failed", &self.failed).map(|section| section + remedy));
        parts.extend(item_section("Changed", &self.changed));
        parts.extend(self.refusals_section());
        parts.join("\n\n")
    }

    fn totals_table(&self) -> String {
        let rows = self.profiles.iter().map(|(profile, totals)| {
            let outcomes =
                totals.sessions.iter().map(|(outcome, number)| format!("{number} {outcome}"));
            let more = if totals.has_unpriced_calls { " and unpriced calls" } else { "" };
            let cost = format!("${:.2}{more}", totals.usd.abs());
            [profile.clone(), render::comma_list(outcomes), totals.tokens.to_string(), cost]
        });
        render::table_with_header(["PROFILE", "SESSIONS", "TOKENS", "COST"], rows)
    }

    fn refusals_section(&self) -> Option<String> {
        let rows = self
            .refused
            .iter()
            .map(|(host, times)| [format!("  {host}"), count(*times as usize, "time")]);
        section("Refused hosts", rows.collect())
    }
}

fn describe_changes(task: &Task, Session { summary, publication, .. }: &Session) -> String {
    let mut sentences = vec![render::changes(summary)];
    if let Some(pull) = &task.pull_request {
        sentences.push(format!("{} is {}", pull.url, pull.state));
    } else if let Some(publication) = publication
        && publication.status == Status::Published
    {
        sentences.push(publication.sentence(summary));
    }
    sentences.extend(render::warnings(summary));
    sentences.join("; ")
}

fn item_section(title: &str, items: &[Item]) -> Option<String> {
    let rows = items.iter().map(|item| {
        let id = format!("  {}", render::short_id(item.task_id));
        [id, item.profile.clone(), shorten(&item.title, 40).into(), shorten(&item.text, 300).into()]
    });
    section(title, rows.collect())
}

fn section<const N: usize>(title: &str, rows: Vec<[String; N]>) -> Option<String> {
    if rows.is_empty() {
        return None;
    }

    let cut = rows.len().saturating_sub(MAX_ROWS);
    let note =
        if cut > 0 { format!(" (without the first {cut}; --json has all)") } else { String::new() };
    Some(format!("{title}{note}:\n{}", render::table(rows.into_iter().skip(cut))))
}
