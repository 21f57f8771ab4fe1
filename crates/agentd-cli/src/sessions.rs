//! Commands that start, follow and stop a session.

use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agentd_core::names::SessionId;
use agentd_core::network::HostTraffic;
use agentd_core::repo::RepoUrl;
use agentd_core::summary::Summary;
use agentd_core::text::shorten;
use agentd_host::file;
use agentd_protocol::api::{
    Input, MAX_INPUT_BYTES, ResumeRequest, RunRequest, Session, check_input_size,
};
use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::arguments::{Format, Resume, Run, Start};
use crate::client::Client;
use crate::console::{print, print_json, tell};
use crate::description::describe;
use crate::failure::{EXIT_INFRASTRUCTURE, Failure};
use crate::follow::{Terminal, follow};
use crate::render;

/// What a shell reports for a command that Ctrl-C has ended.
const EXIT_INTERRUPTED: u8 = 130;

pub async fn run(client: &Client, run: Run) -> Result<ExitCode> {
    let request = RunRequest {
        session_id: Some(SessionId::new_v4()),
        profile: run.profile,
        repo: run.repo.as_deref().map(parse_repo).transpose()?,
        git_ref: run.git_ref,
        work_unit: run.work_unit,
        request: run.start.request.clone(),
        timeout: run.start.timeout.clone(),
        inputs: read_inputs(&run.input)?,
        attended: !run.start.detach,
        ..RunRequest::default()
    };
    start(client, &["sessions"], &request, &run.start).await
}

pub async fn resume(client: &Client, Resume { id, start: options }: Resume) -> Result<ExitCode> {
    let parent = client.session(&id).await?.summary;
    for warning in render::warnings(&parent) {
        tell(&warning);
    }

    let request = ResumeRequest {
        session_id: Some(SessionId::new_v4()),
        request: options.request.clone(),
        timeout: options.timeout.clone(),
        attended: !options.detach,
    };
    start(client, &["sessions", &parent.session_id.to_string(), "resume"], &request, &options).await
}

fn parse_repo(text: &str) -> Result<RepoUrl, Failure> {
    let absolute = |path: &str| std::path::absolute(path).unwrap_or_default();
    RepoUrl::parse(text, absolute)
        .map_err(|problem| Failure::usage(format!("REPO is not usable: {problem}")))
}

fn read_inputs(paths: &[PathBuf]) -> Result<Vec<Input>, Failure> {
    let sizes = paths.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len());
    check_input_size(paths.len(), sizes.sum())
        .map_err(|problem| Failure::usage(problem.to_string()))?;

    let mut inputs = Vec::new();
    for path in paths {
        let input = read_input(path).map_err(|error| {
            Failure::usage(format!("cannot read the input {}: {error}", path.display()))
        })?;
        inputs.push(input);
    }
    Ok(inputs)
}

fn read_input(path: &Path) -> Result<Input> {
    let content = file::read_at_most(File::open(path)?, MAX_INPUT_BYTES)?;
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    Ok(Input { name: name.parse().map_err(anyhow::Error::msg)?, content })
}

async fn start(
    client: &Client,
    path: &[&str],
    request: &impl serde::Serialize,
    options: &Start,
) -> Result<ExitCode> {
    if options.detach {
        let session = submit(client, path, request).await?;
        if options.format.json {
            print_json(&session)?;
        } else {
            print(session.summary.session_id)?;
        }
        return Ok(ExitCode::SUCCESS);
    }

    // From before the request, so that no Ctrl-C leaves a session running unasked.
    let mut interrupts = signal(SignalKind::interrupt())?;
    let session = submit(client, path, request).await?;
    tell(&format!("session {}", session.summary.session_id));

    // A retry changes which session a Ctrl-C must stop.
    let id = Cell::new(session.summary.session_id);
    let mut terminal = Terminal::for_run(options.format.json);
    tokio::select! {
        session = last_attempt(client, &id, Some(&mut terminal)) => {
            conclude(&session?, options.format)
        }
        stopped = stop_on_interrupt(client, &id, &mut interrupts) => {
            stopped?;
            Ok(EXIT_INTERRUPTED.into())
        }
    }
}

async fn submit(
    client: &Client,
    path: &[&str],
    request: &impl serde::Serialize,
) -> Result<Session> {
    let session: Session = client.post(path, request).await?;
    if session.summary.parent.is_none() {
        mention_uncommitted_edits(&session.summary).await;
    }
    Ok(session)
}

async fn mention_uncommitted_edits(Summary { repo_url, git_ref, .. }: &Summary) {
    let has_edits = agentd_git::has_uncommitted_edits(repo_url, git_ref.as_ref()).await;
    if has_edits.unwrap_or(false) {
        tell(&format!(
            "warning: {repo_url} has uncommitted changes, which the session does not get; commit \
             them if it needs them"
        ));
    }
}

/// Returns at the second Ctrl-C.
async fn stop_on_interrupt(
    client: &Client,
    id: &Cell<SessionId>,
    interrupts: &mut Signal,
) -> Result<()> {
    interrupts.recv().await;
    tell("stopping the session; Ctrl-C again leaves without waiting");
    request_stop(client, &id.get().to_string()).await?;
    interrupts.recv().await;
    Ok(())
}

async fn request_stop(client: &Client, id: &str) -> Result<Session> {
    client.post(&["sessions", id, "stop"], &()).await
}

/// Follows the session `id` and then each retry of it.
async fn last_attempt(
    client: &Client,
    id: &Cell<SessionId>,
    mut terminal: Option<&mut Terminal>,
) -> Result<Session> {
    loop {
        let session = follow(client, id.get(), terminal.as_deref_mut(), true).await?;
        let Some(retry) = retry_of(&session.summary) else { return Ok(session) };
        tell(&format!("{}; trying again as session {retry}", render::ending(&session.summary)));
        id.set(retry);
    }
}

fn retry_of(summary: &Summary) -> Option<SessionId> {
    summary.result.as_ref()?.retried_as
}

/// Tells how the session ended, and returns the exit code for that.
fn conclude(session: &Session, format: Format) -> Result<ExitCode> {
    let summary = &session.summary;
    tell(&format!("session {}: {}", summary.session_id, render::ending(summary)));
    if summary.result.as_ref().is_some_and(|result| !result.changes.refs.is_empty()) {
        tell(&render::changes(summary));
    }
    for warning in render::warnings(summary) {
        tell(&warning);
    }
    if let Some(publication) = &session.publication {
        tell(&publication.sentence(summary));
    }
    if let Some(result) = &summary.result {
        if let Some(usage) = render::usage(&result.activity.usage) {
            tell(&usage);
        }
        mention_refusals(&result.activity.hosts);
    }
    tell(&format!("record {}", session.record.display()));

    if format.json {
        print_json(session)?;
    }
    let code = match &summary.result {
        Some(result) => result.ending.client_exit_code(),
        None => EXIT_INFRASTRUCTURE,
    };
    Ok(code.into())
}

fn mention_refusals(hosts: &[HostTraffic]) {
    let refused = hosts.iter().filter(|host| host.refused > 0);
    let targets: Vec<String> = refused.map(|host| host.target.to_string()).collect();
    if !targets.is_empty() {
        tell(&format!("refused connections to {}", shorten(&targets.join(", "), 300)));
    }
}

pub async fn wait(client: &Client, id: &str, format: Format) -> Result<ExitCode> {
    let id = Cell::new(client.session(id).await?.summary.session_id);
    let session = last_attempt(client, &id, None).await?;
    conclude(&session, format)
}

pub async fn stop(client: &Client, id: &str, format: Format) -> Result<()> {
    let mut id = client.session(id).await?.summary.session_id;
    let session = loop {
        request_stop(client, &id.to_string()).await?;
        let session = follow(client, id, None, true).await?;
        match retry_of(&session.summary) {
            Some(retry) => id = retry,
            None => break session,
        }
    };
    conclude(&session, format)?;
    Ok(())
}

pub async fn logs(client: &Client, id: &str, until_sealed: bool) -> Result<()> {
    let id = client.session(id).await?.summary.session_id;
    follow(client, id, Some(&mut Terminal::for_logs()), until_sealed).await?;
    Ok(())
}

pub async fn show(client: &Client, id: &str, format: Format) -> Result<()> {
    let session = client.session(id).await?;
    if format.json { print_json(&session) } else { print(describe(&session)) }
}
