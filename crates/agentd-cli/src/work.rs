//! Commands that bring a task's work back.

use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read};

use agentd_audit::{AuditRoot, Record};
use agentd_config::DaemonConfig;
use agentd_core::lifecycle::State;
use agentd_core::names::GitRef;
use agentd_core::patch::PatchReader;
use agentd_core::summary::SavedRef;
use agentd_core::text::printable;
use agentd_protocol::api::Session;
use anyhow::{Context, Result, bail};

use crate::arguments::Target;
use crate::client::Client;
use crate::console::{print, tell};
use crate::failure::Failure;
use crate::follow::follow;
use crate::operator::report_push;
use crate::{render, stat};

/// The session that `target` has come to or, if that never ran, the one whose work it was to carry on.
async fn holder_of_work(client: &Client, target: &Target) -> Result<Session> {
    let mut session = client.resolve(target).await?;
    if target.is_exact {
        return Ok(session);
    }

    let newest = session.summary.session_id;
    while let Some(parent) = session.summary.parent
        && !session.summary.was_prepared()
    {
        session = client.session(&parent.to_string()).await?;
    }

    let holder = session.summary.session_id;
    if holder != newest {
        tell(&format!("session {newest} has not run, so this is the work of session {holder}"));
    }
    Ok(session)
}

/// Verifies an ended session's record, and gives its warnings.
fn saved_refs(config: &DaemonConfig, session: &Session) -> Result<Vec<SavedRef>> {
    let summary = &session.summary;
    let (Some(result), Some(_)) = (&summary.result, &summary.seal) else {
        bail!(Failure::usage(format!(
            "session {} is {}; its work is saved when it ends",
            summary.session_id, session.state
        )));
    };
    let root = AuditRoot::at(config.audit_root.clone());
    agentd_audit::require_intact(&config.state_dir, root, summary)?;

    for warning in render::warnings(summary) {
        tell(&warning);
    }
    if result.changes.is_empty() {
        tell(&format!("session {} changed nothing", summary.session_id));
    }
    Ok(result.changes.refs.clone())
}

/// Of a session that still runs, the work as it is now.
pub async fn patch(
    client: &Client,
    config: &DaemonConfig,
    target: &Target,
) -> Result<Box<dyn Read + Send>> {
    let mut session = holder_of_work(client, target).await?;
    if session.state != State::Sealed {
        let id = session.summary.session_id;
        let error = match patch_so_far(client, &session).await {
            Ok(so_far) => return Ok(Box::new(Cursor::new(so_far))),
            Err(error) => error,
        };

        // Between its end and its seal, a session has no patch to give.
        let state = client.session(&id.to_string()).await?.state;
        if !matches!(state, State::Sealing | State::Sealed) {
            return Err(error);
        }
        session = follow(client, id, None, true).await?;
    }

    let mut whole: Box<dyn Read + Send> = Box::new(io::empty());
    if !saved_refs(config, &session)?.is_empty() {
        let patches = Record::at(session.record).patches();
        for patch in patches.context("cannot read the record's patch")? {
            whole = Box::new(whole.chain(patch));
        }
    }
    Ok(whole)
}

async fn patch_so_far(
    client: &Client,
    Session { summary, state, .. }: &Session,
) -> Result<Vec<u8>> {
    let id = summary.session_id.to_string();
    let mut so_far = Vec::new();
    if summary.was_prepared() {
        client.copy(&["sessions", &id, "diff"], &(), &mut so_far).await?;
    }

    let note = if so_far.is_empty() { "has changed nothing yet" } else { "may change more" };
    tell(&format!("session {id} is {state}, and {note}"));
    Ok(so_far)
}

pub async fn diff(
    client: &Client,
    config: &DaemonConfig,
    target: &Target,
    only_stat: bool,
) -> Result<()> {
    let mut patch = patch(client, config, target).await?;

    if only_stat {
        let mut reader = PatchReader::default();
        io::copy(&mut patch, &mut reader)?;
        reader.finish().iter().try_for_each(|section| print(stat::describe(section)))
    } else if io::stdout().is_terminal() {
        print_escaped(patch)
    } else {
        io::copy(&mut patch, &mut io::stdout())?;
        Ok(())
    }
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

pub async fn apply(
    client: &Client,
    config: &DaemonConfig,
    target: &Target,
    branch: Option<GitRef>,
) -> Result<()> {
    let session = holder_of_work(client, target).await?;
    let mut refs = saved_refs(config, &session)?;
    if refs.is_empty() {
        return Ok(());
    }
    if let Some(branch) = branch {
        rename(&mut refs, &branch)?;
    }

    let clone = std::env::current_dir()?;
    let bundle = Record::at(session.record).bundle();
    let cache = config.state_dir.join("cache");
    agentd_git::apply(&clone, &bundle, &refs, &session.summary, &cache).await?;

    for saved in &refs {
        let source = printable(saved.source.trim_start_matches("refs/heads/"));
        print(format!("The branch {} holds the session's {source}.", saved.name))?;
    }
    Ok(())
}

/// The first ref's name is how the others' begin.
fn rename(refs: &mut [SavedRef], branch: &GitRef) -> Result<(), Failure> {
    let branch = branch.as_str().trim_start_matches("refs/heads/");
    if ["HEAD", "@"].contains(&branch) {
        return Err(Failure::usage(format!("{branch} cannot be a branch; choose another name")));
    }

    let stem = refs[0].name.clone();
    for saved in refs {
        saved.name = saved.name.replacen(&stem, branch, 1);
    }
    Ok(())
}

pub async fn publish(client: &Client, target: &Target) -> Result<()> {
    let id = holder_of_work(client, target).await?.summary.session_id.to_string();
    report_push(&client.post_once(&["sessions", &id, "publish"], &()).await?)
}
