//! Starting, stopping and listing sessions.

use agentd_core::repo::RepoUrl;
use agentd_core::summary::Trigger;
use agentd_protocol::api::{Filter, ResumeRequest, RunRequest, Session};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};

use super::replies::{Answer, Streamed};
use super::requests::Named;
use super::{Accepted, ApiError, Body, Caller, Query, Shared};
use crate::Daemon;
use crate::store::ledger::Entry;

fn accepted(
    daemon: &Daemon,
    action: &str,
    caller: Caller,
    entry: Entry,
) -> Result<Accepted, ApiError> {
    caller.did_to(action, &entry.summary);
    Ok(Accepted(daemon.present(entry)))
}

fn require_profiles_repo(daemon: &Daemon, profile: &str, repo: &RepoUrl) -> Result<(), ApiError> {
    if daemon.config().profile(profile).is_ok_and(|profile| profile.repo.as_ref() != Some(repo)) {
        let problem = "over TCP, a run can use only its profile's repo; for another, use the CLI";
        return Err(ApiError::new(StatusCode::FORBIDDEN, problem));
    }
    Ok(())
}

pub async fn run(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Body(mut request): Body<RunRequest>,
) -> Result<Accepted, ApiError> {
    if let Some(repo) = request.repo.take_if(|_| caller.is_remote) {
        require_profiles_repo(&daemon, &request.profile, &repo)?;
    }
    accepted(&daemon, "run", caller, daemon.submit(request, Trigger::Manual).await?)
}

pub async fn resume(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(parent): Named,
    Body(request): Body<ResumeRequest>,
) -> Result<Accepted, ApiError> {
    if caller.is_remote {
        require_profiles_repo(&daemon, parent.summary.profile.as_str(), &parent.summary.repo_url)?;
    }
    accepted(&daemon, "resume", caller, daemon.resume(parent, request).await?)
}

pub async fn stop(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
) -> Result<Accepted, ApiError> {
    daemon.stop(entry.summary.session_id, caller.uid);
    accepted(&daemon, "stop", caller, entry)
}

pub async fn list(
    State(daemon): Shared,
    Query(filter): Query<Filter>,
) -> Result<Streamed<Vec<Session>>, ApiError> {
    let mut separator: &[u8] = b"";
    let sessions = daemon.ledger.pages(filter).await?.map(move |page| {
        let mut json = Vec::new();
        for entry in page? {
            json.extend(std::mem::replace(&mut separator, b","));
            serde_json::to_writer(&mut json, &daemon.present(entry))?;
        }
        anyhow::Ok(json)
    });
    let text = |text: &str| stream::iter([Ok(Vec::from(text))]);
    Ok(axum::body::Body::from_stream(text("[").chain(sessions).chain(text("]"))).into())
}

pub async fn show(State(daemon): Shared, Named(entry): Named) -> Answer<Session> {
    Ok(Json(daemon.present(entry)))
}
