//! Commands that bring a session's work back.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use agentd_audit::{AuditRoot, Record};
use agentd_config::DaemonConfig;
use agentd_core::summary::{SavedRef, Summary};
use agentd_core::text::printable;
use anyhow::{Context, Result, bail};

use crate::client::Client;
use crate::console::{print, tell};
use crate::failure::Failure;
use crate::render;

struct SavedWork {
    summary: Summary,
    refs: Vec<SavedRef>,
    record: Record,
}

/// Verifies the ended session `id`, and gives its warnings. `None` if it saved nothing.
async fn saved_work(client: &Client, config: &DaemonConfig, id: &str) -> Result<Option<SavedWork>> {
    let session = client.session(id).await?;
    let summary = session.summary;
    let (Some(result), Some(_)) = (&summary.result, &summary.seal) else {
        bail!(Failure::usage(format!(
            "session {} is {}; its work is saved when it ends",
            summary.session_id, session.state
        )));
    };
    agentd_audit::require_intact(
        &config.state_dir,
        AuditRoot::at(config.audit_root.clone()),
        &summary,
    )?;

    for warning in render::warnings(&summary) {
        tell(&warning);
    }
    if result.changes.is_empty() {
        tell(&format!("session {} changed nothing", summary.session_id));
    }

    let refs = result.changes.refs.clone();
    if refs.is_empty() {
        return Ok(None);
    }
    Ok(Some(SavedWork { summary, refs, record: Record::at(session.record) }))
}

pub async fn diff(client: &Client, config: &DaemonConfig, id: &str) -> Result<()> {
    let Some(work) = saved_work(client, config, id).await? else { return Ok(()) };

    let patches = work.record.patches().context("cannot read the record's patch")?;
    for mut patch in patches {
        if io::stdout().is_terminal() {
            print_escaped(patch)?;
        } else {
            io::copy(&mut patch, &mut io::stdout())?;
        }
    }
    Ok(())
}

/// Control characters are escaped rather than dropped, so that no change can hide from its reviewer.
fn print_escaped(patch: impl Read) -> Result<()> {
    for line in BufReader::new(patch).split(b'\n') {
        let line = line?;
        let text = String::from_utf8_lossy(&line);
        let between_tabs: Vec<_> = text.split('\t').map(printable).collect();
        print(between_tabs.join("\t"))?;
    }
    Ok(())
}

pub async fn apply(client: &Client, config: &DaemonConfig, id: &str) -> Result<()> {
    let Some(work) = saved_work(client, config, id).await? else { return Ok(()) };

    let clone = std::env::current_dir()?;
    let cache = config.state_dir.join("cache");
    agentd_git::apply(&clone, &work.record.bundle(), &work.refs, &work.summary, &cache).await?;

    for saved in &work.refs {
        let source = printable(saved.source.trim_start_matches("refs/heads/"));
        print(format!("The branch {} holds the session's {source}.", saved.name))?;
    }
    Ok(())
}
