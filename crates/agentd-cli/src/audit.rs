//! `agentd audit`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use agentd_audit::{AuditRoot, Key, Verifier};
use agentd_config::DaemonConfig;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::text::{count, printable};
use agentd_protocol::api::{PruneRequest, Pruned};
use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::arguments::{Audit, Format};
use super::client::Client;
use super::{Failure, print, print_json};

pub async fn execute(config: &DaemonConfig, command: Audit) -> Result<ExitCode> {
    match command {
        Audit::Verify { id, format } => return verify(config, id.as_deref(), format),
        Audit::Key => print(Key::load(&config.state_dir)?.public_line()?)?,
        Audit::Prune { older_than, yes, format } => {
            prune(&Client::new(config.socket_path.clone())?, older_than, yes, format).await?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn verify(config: &DaemonConfig, id: Option<&str>, format: Format) -> Result<ExitCode> {
    let verifier = Verifier::open(&config.state_dir, AuditRoot::at(config.audit_root.clone()))?;
    let (records, pruned, mut faults) = match id {
        None => (verifier.records()?, verifier.pruned(), verifier.general_faults().to_vec()),
        Some(id) => match choose(&verifier, id)? {
            (_, id) if verifier.is_pruned(id) => (Vec::new(), 1, Vec::new()),
            record => (vec![record], 0, Vec::new()),
        },
    };
    // It draws only on a terminal.
    let bar = ProgressBar::new(records.len() as u64)
        .with_style(ProgressStyle::with_template("verifying {wide_bar} {pos}/{len} records")?);
    faults.extend(verifier.check(&records, || bar.inc(1)));
    bar.finish_and_clear();
    if format.json {
        print_json(
            &json!({ "ok": faults.is_empty(), "records": records.len(), "pruned": pruned, "faults": faults }),
        )?;
    } else {
        let lines: String = faults
            .iter()
            .map(|fault| format!("{}: {}\n", printable(&fault.record), printable(&fault.problem)))
            .collect();
        let pruned = if pruned == 0 {
            String::new()
        } else {
            format!(" ({pruned} pruned, with signed markers)")
        };
        let verdict =
            if faults.is_empty() { "all is intact".into() } else { count(faults.len(), "problem") };
        print(format!("{lines}Checked {}{pruned}: {verdict}.", count(records.len(), "record")))?;
    }
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn choose(verifier: &Verifier, id: &str) -> Result<(ProfileName, SessionId)> {
    let id = id.trim().to_lowercase();
    let sealed = verifier.sealed().map(|link| (link.profile.clone(), link.session_id));
    let matches = |(_, candidate): &(ProfileName, SessionId)| {
        !id.is_empty() && candidate.to_string().starts_with(&id)
    };
    let mut found: Vec<_> = if id == "last" {
        sealed.rev().take(1).collect()
    } else {
        sealed.filter(matches).collect()
    };
    if found.is_empty() {
        found = verifier.records()?.into_iter().filter(matches).collect();
    }
    match (found.pop(), found.is_empty()) {
        (Some(record), true) => Ok(record),
        (Some(_), false) => bail!(Failure::usage(format!(
            "more than one record starts with {id}; give more of the id"
        ))),
        (None, _) => bail!(Failure::usage(format!(
            "there is no sealed record {id}; agentd ps --all lists the sessions"
        ))),
    }
}

async fn prune(client: &Client, older_than: Duration, yes: bool, format: Format) -> Result<()> {
    let ended_before = crate::now().minus(older_than);
    let request = async |dry_run| {
        client.post::<Pruned>(&["prune"], &PruneRequest { ended_before, dry_run }).await
    };
    if !yes && let Pruned { records: records @ 1.. } = request(true).await? {
        write!(
            io::stderr(),
            "Delete {} that ended before {ended_before}, with their saved work? [y/N] ",
            count(records, "record")
        )?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            bail!("nothing was deleted; answer y, or pass --yes");
        }
    }
    let pruned = request(false).await?;
    if format.json {
        print_json(&pruned)
    } else {
        print(format!("Pruned {}.", count(pruned.records, "record")))
    }
}
