//! `agentd audit`.

use std::process::ExitCode;
use std::time::Duration;

use agentd_audit::{AuditRoot, Fault, Key, Verifier};
use agentd_config::DaemonConfig;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::text::{count, printable};
use agentd_core::units::Timestamp;
use agentd_protocol::api::{PruneRequest, Pruned};
use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::arguments::{Audit, Format};
use crate::client::Client;
use crate::clock::now;
use crate::console::{ask, print, print_json};
use crate::failure::Failure;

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
    let Scope { records, pruned, mut faults } = match id {
        Some(id) => Scope::one(&verifier, id)?,
        None => Scope::everything(&verifier)?,
    };

    // It draws only on a terminal.
    let style = ProgressStyle::with_template("verifying {wide_bar} {pos}/{len} records")?;
    let bar = ProgressBar::new(records.len() as u64).with_style(style);
    faults.extend(verifier.check(&records, || bar.inc(1)));
    bar.finish_and_clear();

    let ok = faults.is_empty();
    if format.json {
        let records = records.len();
        print_json(&json!({ "ok": ok, "records": records, "pruned": pruned, "faults": faults }))?;
    } else {
        print_verdict(records.len(), pruned, &faults)?;
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What one `agentd audit verify` covers.
#[derive(Default)]
struct Scope {
    records: Vec<(ProfileName, SessionId)>,
    pruned: usize,
    /// Those that are known before any record is read.
    faults: Vec<Fault>,
}

impl Scope {
    fn everything(verifier: &Verifier) -> Result<Self> {
        Ok(Self {
            records: verifier.records()?,
            pruned: verifier.pruned(),
            faults: verifier.general_faults().to_vec(),
        })
    }

    fn one(verifier: &Verifier, id: &str) -> Result<Self> {
        let (profile, id) = find_record(verifier, id)?;
        if verifier.is_pruned(id) {
            Ok(Self { pruned: 1, ..Self::default() })
        } else {
            Ok(Self { records: vec![(profile, id)], ..Self::default() })
        }
    }
}

fn find_record(verifier: &Verifier, id: &str) -> Result<(ProfileName, SessionId)> {
    let id = id.trim().to_lowercase();
    let matches = |(_, candidate): &(ProfileName, SessionId)| {
        !id.is_empty() && candidate.to_string().starts_with(&id)
    };

    let sealed = verifier.sealed().map(|link| (link.profile.clone(), link.session_id));
    let mut found: Vec<_> = if id == "last" {
        sealed.rev().take(1).collect()
    } else {
        sealed.filter(matches).collect()
    };
    if found.is_empty() {
        found = verifier.records()?.into_iter().filter(matches).collect();
    }

    let problem = match &found[..] {
        [record] => return Ok(record.clone()),
        [] => format!("there is no sealed record {id}; agentd ps --all lists the sessions"),
        _ => format!("more than one record starts with {id}; give more of the id"),
    };
    bail!(Failure::usage(problem))
}

fn print_verdict(checked: usize, pruned: usize, faults: &[Fault]) -> Result<()> {
    for fault in faults {
        print(format!("{}: {}", printable(&fault.record), printable(&fault.problem)))?;
    }

    let mut checked = count(checked, "record");
    if pruned > 0 {
        checked += &format!(" ({pruned} pruned, with signed markers)");
    }
    let verdict =
        if faults.is_empty() { "all is intact".into() } else { count(faults.len(), "problem") };
    print(format!("Checked {checked}: {verdict}."))
}

async fn prune(client: &Client, older_than: Duration, yes: bool, format: Format) -> Result<()> {
    let ended_before = now().minus(older_than);
    if !yes {
        confirm_prune(client, ended_before).await?;
    }

    let request = PruneRequest { ended_before, dry_run: false };
    let pruned: Pruned = client.post(&["prune"], &request).await?;
    if format.json {
        print_json(&pruned)
    } else {
        print(format!("Pruned {}.", count(pruned.records, "record")))
    }
}

async fn confirm_prune(client: &Client, ended_before: Timestamp) -> Result<()> {
    let request = PruneRequest { ended_before, dry_run: true };
    let Pruned { records } = client.post(&["prune"], &request).await?;
    if records == 0 {
        return Ok(());
    }

    let records = count(records, "record");
    let answer = ask(&format!(
        "Delete {records} that ended before {ended_before}, with their saved work? [y/N]"
    ))?;
    match answer.to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was deleted; answer y, or pass --yes"),
    }
}
