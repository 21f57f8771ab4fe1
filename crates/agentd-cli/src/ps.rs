//! `agentd ps`.

use std::io;

use agentd_core::text::{count, shorten};
use agentd_protocol::api::{Filter, Session, SkippedFire};
use anyhow::Result;

use crate::arguments::Ps;
use crate::client::Client;
use crate::clock::local_time;
use crate::console::{print, print_json};
use crate::render;

/// How many skipped fires stand below a list of sessions.
const RECENT_FIRES: usize = 5;

pub async fn list(client: &Client, options: Ps) -> Result<()> {
    if options.skipped {
        return list_skipped_fires(client, &options).await;
    }

    let filter = Filter {
        failed: options.failed,
        work_unit: options.work_unit.clone(),
        all: options.all,
        profile: options.profile.clone(),
        outcome: options.outcome,
        since: options.since,
        before: None,
        limit: options.limit,
    };
    if options.format.json {
        client.copy(&["sessions"], &filter, &mut io::stdout()).await?;
        return print("");
    }

    let sessions: Vec<Session> = client.get(&["sessions"], &filter).await?;
    let picks_sessions = options.outcome.is_some() || options.failed || options.work_unit.is_some();
    let is_history = options.all || options.since.is_some() || picks_sessions;
    if !sessions.is_empty() {
        print(sessions_table(&sessions))?;
    } else if is_history {
        print("No session matches.")?;
    } else {
        print(
            "Nothing is queued or running. agentd tasks lists parked tasks, and agentd ps --all \
             ended sessions.",
        )?;
    }

    let paused = client.get(&["pause"], &()).await?;
    if let Some(sentence) = render::paused(&paused) {
        print(sentence)?;
    }

    if is_history && !picks_sessions {
        mention_skipped_fires(client, &options).await?;
    }
    Ok(())
}

async fn list_skipped_fires(client: &Client, options: &Ps) -> Result<()> {
    let fires = skipped_fires(client, options).await?;
    let shown = match options.limit {
        Some(limit) => newest(&fires, limit as usize),
        None => &fires,
    };

    if options.format.json {
        print_json(&shown)
    } else if shown.is_empty() {
        print("No fire has been skipped.")
    } else {
        print(fires_table(shown))
    }
}

async fn mention_skipped_fires(client: &Client, options: &Ps) -> Result<()> {
    let fires = skipped_fires(client, options).await?;
    if fires.is_empty() {
        return Ok(());
    }

    let total = count(fires.len(), "skipped fire");
    let table = fires_table(newest(&fires, RECENT_FIRES));
    print(format!("\n{total} (agentd ps --skipped lists all):\n{table}"))
}

/// Oldest first.
async fn skipped_fires(client: &Client, options: &Ps) -> Result<Vec<SkippedFire>> {
    let mut fires: Vec<SkippedFire> = client.get(&["skipped-fires"], &()).await?;
    if let Some(profile) = &options.profile {
        fires.retain(|fire| fire.profile == *profile);
    }
    if let Some(since) = options.since {
        fires.retain(|fire| fire.timestamp >= since);
    }
    Ok(fires)
}

fn newest(fires: &[SkippedFire], most: usize) -> &[SkippedFire] {
    &fires[fires.len().saturating_sub(most)..]
}

fn sessions_table(sessions: &[Session]) -> String {
    let header = ["ID", "PROFILE", "STATUS", "TRIGGER", "STARTED", "TIME", "TASK"];
    let rows = sessions.iter().map(|session| {
        let summary = &session.summary;
        let subject = [&summary.task.title, &summary.work_unit, &summary.request];
        let task = render::wait_of(session).or(subject.into_iter().find_map(Option::clone));
        [
            summary.short_id(),
            summary.profile.to_string(),
            render::status(session),
            summary.trigger.to_string(),
            summary.start_timestamp.map_or("-".into(), local_time),
            render::time_taken(summary).unwrap_or("-".into()),
            task.map(|task| shorten(&task, 70).into_owned()).unwrap_or_default(),
        ]
    });
    render::table_with_header(header, rows)
}

fn fires_table(fires: &[SkippedFire]) -> String {
    let rows = fires
        .iter()
        .map(|fire| [local_time(fire.timestamp), fire.profile.to_string(), fire.cause.clone()]);
    render::table_with_header(["SKIPPED", "PROFILE", "CAUSE"], rows)
}
