//! `agentd report`: the morning's digest.

use std::collections::BTreeMap;

use agentd_core::publish::Status;
use agentd_core::text::{count, shorten};
use agentd_core::units::Timestamp;
use agentd_protocol::api::{Filter, Paused, Session, SkippedFire};
use anyhow::Result;
use serde::Serialize;

use super::arguments::Format;
use super::client::Client;
use super::{print, print_json, render};

/// A longer section is cut, but not in JSON.
const MOST_ROWS: usize = 30;

#[derive(Default, Serialize)]
struct Report {
    profiles: BTreeMap<String, Tally>,
    waiting: Vec<Item>,
    failed: Vec<Item>,
    changed: Vec<Item>,
    /// Refusals by host and port.
    refused: BTreeMap<String, u64>,
    skipped_fires: usize,
    paused: Paused,
}

#[derive(Default, Serialize)]
struct Tally {
    /// By outcome, or by state until there is one.
    sessions: BTreeMap<String, usize>,
    tokens: u64,
    usd: f64,
    has_unpriced_calls: bool,
}

#[derive(Serialize)]
struct Item {
    session_id: String,
    profile: String,
    text: String,
}

pub async fn print_report(client: &Client, since: Timestamp, format: Format) -> Result<()> {
    let sessions: Vec<Session> =
        client.get(&["sessions"], &Filter { since: Some(since), ..Filter::default() }).await?;
    let unpublished: Vec<Session> = client.get(&["unpublished"], &()).await?;
    let skipped: Vec<SkippedFire> = client.get(&["skipped-fires"], &()).await?;
    let skipped_fires = skipped.iter().filter(|fire| fire.timestamp >= since).count();
    let mut report =
        Report { skipped_fires, paused: client.get(&["pause"], &()).await?, ..Report::default() };
    sessions.iter().for_each(|session| report.add(session));
    // However old, an approval still needs someone. A failed push is told of once.
    let is_recent = |session: &Session| {
        session.summary.result.as_ref().is_some_and(|result| result.end_timestamp >= since)
    };
    for session in
        unpublished.iter().filter(|session| !session.waiting.is_empty() || is_recent(session))
    {
        report.waiting.extend(
            session
                .publication
                .iter()
                .map(|publication| item(session, publication.sentence(&session.summary))),
        );
    }
    if format.json { print_json(&report) } else { print(report.text(since)) }
}

fn item(Session { summary, .. }: &Session, text: String) -> Item {
    Item { session_id: summary.session_id.to_string(), profile: summary.profile.to_string(), text }
}

impl Report {
    fn add(&mut self, session: &Session) {
        let (summary, result) = (&session.summary, session.summary.result.as_ref());
        let tally = self.profiles.entry(summary.profile.to_string()).or_default();
        *tally.sessions.entry(render::status(session)).or_default() += 1;
        if let Some(activity) = result.map(|result| &result.activity).or(session.so_far.as_ref()) {
            tally.tokens = tally.tokens.saturating_add(activity.usage.tokens.total());
            tally.usd += activity.usage.priced_usd();
            tally.has_unpriced_calls |= activity.usage.usd.is_none();
            for host in activity.hosts.iter().filter(|host| host.refused > 0) {
                *self.refused.entry(host.target.to_string()).or_default() += host.refused;
            }
        }
        let Some(result) = result else {
            let stall = session.stalled.then(|| "has stalled".to_owned());
            return self.waiting.extend(
                session.waiting.iter().cloned().chain(stall).map(|text| item(session, text)),
            );
        };
        self.failed.extend(
            result.ending.outcome.is_failure().then(|| item(session, render::ending(summary))),
        );
        if !result.changes.is_empty() {
            let settled = session.publication.iter().filter(|publication| {
                matches!(publication.status, Status::Published | Status::Withheld { .. })
            });
            let sentences = [render::changes(summary)]
                .into_iter()
                .chain(settled.map(|publication| publication.sentence(summary)));
            self.changed.push(item(
                session,
                sentences.chain(render::warnings(summary)).collect::<Vec<_>>().join("; "),
            ));
        }
    }

    fn text(&self, since: Timestamp) -> String {
        let sessions = self.profiles.values().flat_map(|tally| tally.sessions.values()).sum();
        let mut parts = vec![format!(
            "Since {}: {}, {}.",
            render::local_time(since),
            count(sessions, "session"),
            count(self.skipped_fires, "skipped fire")
        )];
        parts.extend(render::paused(&self.paused));
        let row = |(profile, tally): (&String, &Tally)| {
            let outcomes: Vec<String> = tally
                .sessions
                .iter()
                .map(|(outcome, number)| format!("{number} {outcome}"))
                .collect();
            let more = if tally.has_unpriced_calls { " and unpriced calls" } else { "" };
            [
                profile.clone(),
                outcomes.join(", "),
                tally.tokens.to_string(),
                format!("${:.2}{more}", tally.usd.abs()),
            ]
        };
        let header = ["PROFILE", "SESSIONS", "TOKENS", "COST"].map(String::from);
        parts.extend(
            (sessions > 0)
                .then(|| render::table([header].into_iter().chain(self.profiles.iter().map(row)))),
        );
        for (title, items) in [
            ("Waiting for you", &self.waiting),
            ("Failed", &self.failed),
            ("Changed", &self.changed),
        ] {
            let rows = items.iter().map(|item| {
                [
                    format!("  {:.8}", item.session_id),
                    item.profile.clone(),
                    shorten(&item.text, 300).into(),
                ]
            });
            parts.extend(section(title, rows.collect()));
        }
        parts.extend(section(
            "Refused hosts",
            self.refused
                .iter()
                .map(|(host, times)| [format!("  {host}"), count(*times as usize, "time")])
                .collect(),
        ));
        parts.join("\n\n")
    }
}

fn section<const N: usize>(title: &str, mut rows: Vec<[String; N]>) -> Option<String> {
    let cut = rows.drain(..rows.len().saturating_sub(MOST_ROWS)).count();
    let note =
        if cut > 0 { format!(" (without the first {cut}; --json has all)") } else { String::new() };
    (!rows.is_empty()).then(|| format!("{title}{note}:\n{}", render::table(rows)))
}
