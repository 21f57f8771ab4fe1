//! Commands that start, follow, stop and list sessions.

use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agentd_core::names::SessionId;
use agentd_core::repo::RepoUrl;
use agentd_core::summary::Summary;
use agentd_core::text::count;
use agentd_host::file;
use agentd_protocol::api::{
    Filter, Input, MAX_INPUT_BYTES, ResumeRequest, RunRequest, Session, SkippedFire,
    check_input_size,
};
use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::arguments::{Format, Ps, Resume, Run, Start};
use super::client::Client;
use super::follow::{Terminal, follow};
use super::{Failure, print, print_json, render, tell};

pub async fn run(client: &Client, run: Run) -> Result<ExitCode> {
    let absolute = |path: &str| std::path::absolute(path).unwrap_or_default();
    let repo = run.repo.map(|text| RepoUrl::parse(&text, absolute)).transpose();
    let request = RunRequest {
        session_id: Some(SessionId::new_v4()),
        profile: run.profile,
        repo: repo.map_err(|problem| Failure::usage(format!("REPO is not usable: {problem}")))?,
        git_ref: run.git_ref,
        work_unit: run.work_unit,
        request: run.start.request.clone(),
        timeout: run.start.timeout.clone(),
        inputs: read_inputs(&run.input).map_err(Failure::usage)?,
    };
    start(client, &["sessions"], &request, &run.start).await
}

pub async fn resume(client: &Client, Resume { id, start: options }: Resume) -> Result<ExitCode> {
    let parent = client.session(&id).await?.summary;
    render::warnings(&parent).iter().for_each(|warning| tell(warning));
    let request = ResumeRequest {
        session_id: Some(SessionId::new_v4()),
        request: options.request.clone(),
        timeout: options.timeout.clone(),
    };
    start(client, &["sessions", &parent.session_id.to_string(), "resume"], &request, &options).await
}

fn read_inputs(paths: &[PathBuf]) -> Result<Vec<Input>, String> {
    check_input_size(
        paths.len(),
        paths.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum(),
    )?;
    let read = |path: &Path| -> Result<Input> {
        let content = file::read_at_most(File::open(path)?, MAX_INPUT_BYTES)?;
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        Ok(Input { name: name.parse().map_err(anyhow::Error::msg)?, content })
    };
    paths
        .iter()
        .map(|path| {
            read(path).map_err(|error| format!("cannot read the input {}: {error}", path.display()))
        })
        .collect()
}

async fn start(
    client: &Client,
    path: &[&str],
    request: &impl serde::Serialize,
    options: &Start,
) -> Result<ExitCode> {
    // From before the request, so that no Ctrl-C leaves a session running unasked.
    let mut interrupts = (!options.detach).then(|| signal(SignalKind::interrupt())).transpose()?;
    let session: Session = client.post(path, request).await?;
    let id = Cell::new(session.summary.session_id);
    mention_uncommitted_edits(&session.summary).await;
    let Some(interrupts) = &mut interrupts else {
        if options.format.json { print_json(&session) } else { print(id.get()) }?;
        return Ok(ExitCode::SUCCESS);
    };
    tell(&format!("session {}", id.get()));
    let mut terminal = Terminal::for_run(options.format.json);
    tokio::select! {
        session = last_attempt(client, &id, Some(&mut terminal)) => conclude(&session?, options.format),
        stopped = stop_on_interrupt(client, &id, interrupts) => stopped.map(|()| 130.into()),
    }
}

async fn mention_uncommitted_edits(Summary { repo_url, git_ref, parent, .. }: &Summary) {
    let has_edits = agentd_git::has_uncommitted_edits(repo_url, git_ref.as_ref());
    if parent.is_none() && has_edits.await.unwrap_or(false) {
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

fn conclude(session: &Session, format: Format) -> Result<ExitCode> {
    let summary = &session.summary;
    tell(&format!("session {}: {}", summary.session_id, render::ending(summary)));
    if summary.result.as_ref().is_some_and(|result| !result.changes.refs.is_empty()) {
        tell(&render::changes(summary));
    }
    render::warnings(summary).iter().for_each(|warning| tell(warning));
    session.publication.iter().for_each(|publication| tell(&publication.sentence(summary)));
    if let Some(activity) = summary.result.as_ref().map(|result| &result.activity) {
        render::usage(&activity.usage).inspect(|usage| tell(usage));
        let refused: Vec<String> = activity
            .hosts
            .iter()
            .filter(|host| host.refused > 0)
            .map(|host| host.target.to_string())
            .collect();
        if !refused.is_empty() {
            tell(&format!(
                "refused connections to {}",
                agentd_core::text::shorten(&refused.join(", "), 300)
            ));
        }
    }
    tell(&format!("record {}", session.record.display()));
    if format.json {
        print_json(session)?;
    }
    Ok(summary.result.as_ref().map_or(6, |result| result.ending.client_exit_code()).into())
}

pub async fn wait(client: &Client, id: &str, format: Format) -> Result<ExitCode> {
    let id = Cell::new(client.session(id).await?.summary.session_id);
    conclude(&last_attempt(client, &id, None).await?, format)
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
    conclude(&session, format).map(drop)
}

pub async fn logs(client: &Client, id: &str, until_sealed: bool) -> Result<()> {
    let id = client.session(id).await?.summary.session_id;
    follow(client, id, Some(&mut Terminal::for_logs()), until_sealed).await.map(drop)
}

pub async fn show(client: &Client, id: &str, format: Format) -> Result<()> {
    let session = client.session(id).await?;
    if format.json { print_json(&session) } else { print(render::description(&session)) }
}

pub async fn ps(
    client: &Client,
    Ps { all, profile, outcome, since, limit, skipped, format }: Ps,
) -> Result<()> {
    let skipped_fires = async |limit: usize| {
        let mut fires: Vec<SkippedFire> = client.get(&["skipped-fires"], &()).await?;
        fires.retain(|fire| {
            profile.as_ref().is_none_or(|name| *name == fire.profile)
                && since.is_none_or(|since| fire.timestamp >= since)
        });
        anyhow::Ok((fires.len(), fires.split_off(fires.len().saturating_sub(limit))))
    };
    if skipped {
        let (_, fires) = skipped_fires(limit.map_or(usize::MAX, |limit| limit as usize)).await?;
        return if format.json { print_json(&fires) } else { print(render::skipped_fires(&fires)) };
    }
    let filter = Filter { all, profile: profile.clone(), outcome, since, before: None, limit };
    if format.json {
        // Passed on as it is, which keeps a long history quick.
        let mut response = client.stream(&["sessions"], &filter).await?;
        while let Some(bytes) = response.chunk().await.map_err(|error| client.lost(&error))? {
            std::io::Write::write_all(&mut std::io::stdout(), &bytes)?;
        }
        return print("");
    }
    let sessions: Vec<Session> = client.get(&["sessions"], &filter).await?;
    let is_history = all || since.is_some() || outcome.is_some();
    match (sessions.is_empty(), is_history) {
        (true, false) => {
            print("Nothing is queued or running. agentd ps --all lists ended sessions too.")?
        }
        (true, true) => print("No session matches.")?,
        (false, _) => print(render::sessions(&sessions))?,
    }
    render::paused(&client.get(&["pause"], &()).await?).map(print).transpose()?;
    if is_history
        && outcome.is_none()
        && let (total @ 1.., newest) = skipped_fires(5).await?
    {
        print(format!(
            "\n{} (agentd ps --skipped lists all):\n{}",
            count(total, "skipped fire"),
            render::skipped_fires(&newest)
        ))?;
    }
    Ok(())
}
