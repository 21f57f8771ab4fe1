//! Commands that start, follow and stop a task's sessions.

use std::process::ExitCode;

use agentd_core::names::SessionId;
use agentd_core::repo::RepoUrl;
use agentd_core::summary::Summary;
use agentd_protocol::api::{ResumeRequest, RunRequest, Session, Task};
use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::arguments::{Format, Resume, Run, Start, Target};
use crate::client::Client;
use crate::console::{print, print_json, tell};
use crate::description::describe;
use crate::failure::Failure;
use crate::files::{read_inputs, read_request};
use crate::follow::{Terminal, follow};
use crate::outcome::{conclude, to_the_end, wait_for};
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
        request: request_text(&run.start)?,
        timeout: run.start.timeout.clone(),
        inputs: read_inputs(&run.input)?,
        title: run.title,
        after: run.after,
        attended: !run.start.detach,
    };
    start(client, &["sessions"], &request, &run.start, run.is_exact).await
}

pub async fn resume(
    client: &Client,
    Resume { target, start: options }: Resume,
) -> Result<ExitCode> {
    let request = ResumeRequest {
        session_id: Some(SessionId::new_v4()),
        request: request_text(&options)?,
        timeout: options.timeout.clone(),
        attended: !options.detach,
    };

    let parent = client.resolve(&target).await?.summary;
    for warning in render::warnings(&parent) {
        tell(&warning);
    }

    let path = ["sessions", &parent.session_id.to_string(), "resume"];
    start(client, &path, &request, &options, false).await
}

fn request_text(options: &Start) -> Result<Option<String>, Failure> {
    match &options.request_file {
        Some(path) => read_request(path).map(Some),
        None => Ok(options.request.clone()),
    }
}

pub fn parse_repo(text: &str) -> Result<RepoUrl, Failure> {
    let absolute = |path: &str| std::path::absolute(path).unwrap_or_default();
    RepoUrl::parse(text, absolute)
        .map_err(|problem| Failure::usage(format!("REPO is not usable: {problem}")))
}

async fn start(
    client: &Client,
    path: &[&str],
    request: &impl serde::Serialize,
    options: &Start,
    is_exact: bool,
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
    let id = session.summary.session_id;
    tell(&format!("session {id}"));

    let mut terminal = Terminal::for_run(options.format.json);
    tokio::select! {
        session = to_the_end(client, id, is_exact, Some(&mut terminal)) => {
            conclude(&session?, options.format)
        }
        stopped = stop_on_interrupt(client, id, &mut interrupts) => {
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
    if session.summary.parent.is_none()
        && let Some(warning) = uncommitted_edits_warning(&session.summary).await
    {
        tell(&warning);
    }
    Ok(session)
}

pub async fn uncommitted_edits_warning(
    Summary { repo_url, git_ref, .. }: &Summary,
) -> Option<String> {
    let has_edits = agentd_git::has_uncommitted_edits(repo_url, git_ref.as_ref()).await;
    has_edits.unwrap_or(false).then(|| {
        format!(
            "warning: {repo_url} has uncommitted changes, which the session does not get; commit \
             them if it needs them"
        )
    })
}

/// Returns at the second Ctrl-C.
async fn stop_on_interrupt(client: &Client, id: SessionId, interrupts: &mut Signal) -> Result<()> {
    interrupts.recv().await;
    tell("stopping the task; Ctrl-C again leaves without waiting");
    request_stop(client, "tasks", id).await?;
    interrupts.recv().await;
    Ok(())
}

/// Returns the session that is being stopped.
async fn request_stop(client: &Client, collection: &str, id: SessionId) -> Result<Session> {
    client.post(&[collection, &id.to_string(), "stop"], &()).await
}

pub async fn wait(client: &Client, target: &Target, format: Format) -> Result<ExitCode> {
    conclude(&wait_for(client, target).await?, format)
}

pub async fn stop(client: &Client, target: &Target, format: Format) -> Result<()> {
    let before = client.resolve(target).await?;
    let mut id = before.summary.session_id;
    let session = loop {
        let stopping = request_stop(client, target.collection(), id).await?;
        let session = follow(client, stopping.summary.session_id, None, true).await?;
        // It may have ended by itself first, and left a wake or a retry behind.
        match session.continues_as {
            Some(next) if !target.is_exact => id = next,
            _ => break session,
        }
    };
    if before.summary.result.is_some() && before.publication == session.publication {
        let is_same = before.summary.session_id == session.summary.session_id;
        tell(if is_same { "it had ended already" } else { "the task waits no longer" });
    }
    // The stop has worked, whatever the outcome.
    let _status = conclude(&session, format)?;
    Ok(())
}

pub async fn logs(client: &Client, id: &str, until_sealed: bool) -> Result<()> {
    let id = client.session(id).await?.summary.session_id;
    follow(client, id, Some(&mut Terminal::for_logs()), until_sealed).await?;

    // Asked only now, because the task may have gone on meanwhile.
    let task: Result<Task> = client.get(&["tasks", &id.to_string()], &()).await;
    if let Ok(Task { sessions, .. }) = task
        && let Some(&latest) = sessions.last()
        && latest != id
    {
        tell(&format!("the task has a later session: agentd logs {}", render::short_id(latest)));
    }
    Ok(())
}

pub async fn show(client: &Client, id: &str, format: Format) -> Result<()> {
    let session = client.session(id).await?;
    if format.json { print_json(&session) } else { print(describe(&session)) }
}
