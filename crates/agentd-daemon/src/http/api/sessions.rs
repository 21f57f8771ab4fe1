//! Starting, stopping and listing sessions.

use agentd_core::repo::RepoUrl;
use agentd_core::summary::Trigger;
use agentd_protocol::api::{Filter, ResumeRequest, RunRequest, Session};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};

use crate::config::CurrentConfig;
use crate::http::replies::{Accepted, Answer, ApiError, Streamed};
use crate::http::requests::{Body, Caller, Named, Query};
use crate::http::state::Part;
use crate::live::Presenter;
use crate::queue::{Intake, Queue};
use crate::store::ledger::{Entry, Ledger};

fn accepted(
    presenter: &Presenter,
    action: &str,
    caller: Caller,
    entry: Entry,
) -> Result<Accepted, ApiError> {
    caller.did_to(action, &entry.summary);
    Ok(Accepted(presenter.present(entry)))
}

fn require_profiles_repo(
    config: &CurrentConfig,
    profile: &str,
    repo: &RepoUrl,
) -> Result<(), ApiError> {
    if config.get().profile(profile).is_ok_and(|profile| profile.repo.as_ref() != Some(repo)) {
        let problem = "over TCP, a run can use only its profile's repo; for another, use the CLI";
        return Err(ApiError::new(StatusCode::FORBIDDEN, problem));
    }
    Ok(())
}

pub async fn run(
    State(config): State<CurrentConfig>,
    State(intake): Part<Intake>,
    State(presenter): Part<Presenter>,
    Extension(caller): Extension<Caller>,
    Body(mut request): Body<RunRequest>,
) -> Result<Accepted, ApiError> {
    if caller.is_remote
        && let Some(repo) = request.repo.take()
    {
        require_profiles_repo(&config, &request.profile, &repo)?;
    }
    accepted(&presenter, "run", caller, intake.submit(request, Trigger::Manual).await?)
}

pub async fn resume(
    State(config): State<CurrentConfig>,
    State(intake): Part<Intake>,
    State(presenter): Part<Presenter>,
    Extension(caller): Extension<Caller>,
    Named(parent): Named,
    Body(request): Body<ResumeRequest>,
) -> Result<Accepted, ApiError> {
    if caller.is_remote {
        require_profiles_repo(&config, parent.summary.profile.as_str(), &parent.summary.repo_url)?;
    }
    accepted(&presenter, "resume", caller, intake.resume(parent, request).await?)
}

pub async fn stop(
    State(queue): Part<Queue>,
    State(presenter): Part<Presenter>,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
) -> Result<Accepted, ApiError> {
    queue.stop(entry.summary.session_id, caller.uid);
    accepted(&presenter, "stop", caller, entry)
}

pub async fn list(
    State(ledger): State<Ledger>,
    State(presenter): Part<Presenter>,
    Query(filter): Query<Filter>,
) -> Result<Streamed<Vec<Session>>, ApiError> {
    let mut separator: &[u8] = b"";
    let sessions = ledger.pages(filter).await?.map(move |page| {
        let mut json = Vec::new();
        for entry in page? {
            json.extend(std::mem::replace(&mut separator, b","));
            serde_json::to_writer(&mut json, &presenter.present(entry))?;
        }
        anyhow::Ok(json)
    });
    let text = |text: &str| stream::iter([Ok(Vec::from(text))]);
    Ok(axum::body::Body::from_stream(text("[").chain(sessions).chain(text("]"))).into())
}

pub async fn show(State(presenter): Part<Presenter>, Named(entry): Named) -> Answer<Session> {
    Ok(Json(presenter.present(entry)))
}
