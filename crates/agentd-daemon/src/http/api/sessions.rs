//! Starting, stopping and listing sessions.

use agentd_core::repo::RepoUrl;
use agentd_core::summary::Trigger;
use agentd_protocol::api::{Filter, ResumeRequest, RunRequest, Session};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use futures_util::TryStreamExt;

use crate::config::CurrentConfig;
use crate::http::replies::{Accepted, Answer, ApiError, Streamed};
use crate::http::requests::{Body, Caller, Named, Query};
use crate::http::state::Part;
use crate::live::Presenter;
use crate::queue::Intake;
use crate::store::ledger::{Entry, Ledger, Next};
use crate::tasks::{Restarter, Stopper, TaskViews};

fn accepted(
    presenter: &Presenter,
    action: &str,
    caller: Caller,
    entry: Entry,
) -> Result<Accepted, ApiError> {
    caller.did_to(action, &entry.summary);
    Ok(Accepted(presenter.present(entry)))
}

pub fn require_profiles_repo(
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
    State(restarter): Part<Restarter>,
    State(presenter): Part<Presenter>,
    Extension(caller): Extension<Caller>,
    Named(parent): Named,
    Body(request): Body<ResumeRequest>,
) -> Result<Accepted, ApiError> {
    if caller.is_remote {
        require_profiles_repo(&config, parent.summary.profile.as_str(), &parent.summary.repo_url)?;
    }
    accepted(
        &presenter,
        "resume",
        caller,
        restarter.resume(parent.summary.session_id, request).await?,
    )
}

pub async fn stop(
    State(stopper): Part<Stopper>,
    State(presenter): Part<Presenter>,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
) -> Result<Accepted, ApiError> {
    if entry.stands_for_task() {
        stopper.stop(entry.summary.task_id(), caller.uid).await?;
    }
    accepted(&presenter, "stop", caller, entry)
}

pub async fn list(
    State(ledger): State<Ledger>,
    State(presenter): Part<Presenter>,
    Query(filter): Query<Filter>,
) -> Result<Streamed<Vec<Session>>, ApiError> {
    let present =
        move |page: Vec<Entry>| page.into_iter().map(|it| presenter.present(it)).collect();
    Ok(Streamed::array(ledger.pages(filter).await?.map_ok(present)))
}

pub async fn show(State(views): Part<TaskViews>, Named(entry): Named) -> Answer<Session> {
    Ok(Json(views.session(entry).await?))
}

pub async fn latest(
    State(ledger): State<Ledger>,
    State(views): Part<TaskViews>,
    Named(mut entry): Named,
) -> Answer<Session> {
    while let Some(Next { id, is_resume: false, hold: None }) = entry.next {
        entry = ledger.named(&id.to_string()).await?;
    }
    Ok(Json(views.session(entry).await?))
}
