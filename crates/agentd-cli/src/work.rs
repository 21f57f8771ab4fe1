//! Commands that bring a session's work back.

use std::io::{self, BufRead, BufReader, IsTerminal};

use agentd_audit::{AuditRoot, Record};
use agentd_config::DaemonConfig;
use agentd_core::summary::{Changes, Summary};
use agentd_core::text::printable;
use anyhow::{Context, Result};

use super::client::Client;
use super::{Failure, print, render, tell};

/// The ended session `id`, once it is verified and its warnings are given. `None` if it saved nothing.
async fn saved_work(
    client: &Client,
    config: &DaemonConfig,
    id: &str,
) -> Result<Option<(Summary, Changes, Record)>> {
    let session = client.session(id).await?;
    let summary = session.summary;
    let still_running = || {
        Failure::usage(format!(
            "session {} is {}; its work is saved when it ends",
            summary.session_id, session.state
        ))
    };
    let sealed = summary.seal.as_ref().and(summary.result.as_ref());
    let changes = sealed.ok_or_else(still_running)?.changes.clone();
    agentd_audit::vouch_for(&config.state_dir, AuditRoot::at(config.audit_root.clone()), &summary)?;
    render::warnings(&summary).iter().for_each(|warning| tell(warning));
    if changes.is_empty() {
        tell(&format!("session {} changed nothing", summary.session_id));
    }
    Ok((!changes.refs.is_empty()).then(|| (summary, changes, Record::at(session.record))))
}

pub async fn diff(client: &Client, config: &DaemonConfig, id: &str) -> Result<()> {
    let Some((_, _, record)) = saved_work(client, config, id).await? else { return Ok(()) };
    let patches = record.patches().context("cannot read the record's patch")?;
    for mut patch in patches {
        if !io::stdout().is_terminal() {
            io::copy(&mut patch, &mut io::stdout())?;
            continue;
        }
        // Escaped rather than dropped, so that a change cannot hide from its reviewer.
        for line in BufReader::new(patch).split(b'\n') {
            print(
                String::from_utf8_lossy(&line?)
                    .split('\t')
                    .map(printable)
                    .collect::<Vec<_>>()
                    .join("\t"),
            )?;
        }
    }
    Ok(())
}

pub async fn apply(client: &Client, config: &DaemonConfig, id: &str) -> Result<()> {
    let Some((summary, changes, record)) = saved_work(client, config, id).await? else {
        return Ok(());
    };
    agentd_git::apply(
        &std::env::current_dir()?,
        &record.bundle(),
        &changes.refs,
        &summary,
        &config.state_dir.join("cache"),
    )
    .await?;
    for saved in &changes.refs {
        print(format!(
            "The branch {} holds the session's {}.",
            saved.name,
            printable(saved.source.trim_start_matches("refs/heads/"))
        ))?;
    }
    Ok(())
}
