//! Tasks, each by the id of any of its sessions.

use agentd_core::talk::Say;
use agentd_protocol::api::{AddedTask, Backlog, RetryRequest, Said, Task, TaskFilter};
use axum::extract::State;
use axum::{Extension, Json};

use super::sessions::require_profiles_repo;
use crate::config::CurrentConfig;
use crate::http::replies::{Accepted, Answer, ApiError, Streamed};
use crate::http::requests::{Body, Caller, NamedTask, Query};
use crate::http::state::Part;
use crate::tasks::{Backlogs, Mailbox, Restarter, Stopper, TaskViews};

pub async fn list(
    State(views): Part<TaskViews>,
    Query(filter): Query<TaskFilter>,
) -> Result<Streamed<Vec<Task>>, ApiError> {
    Ok(Streamed::array(views.pages(filter).await?))
}

pub async fn show(State(views): Part<TaskViews>, NamedTask(entry): NamedTask) -> Answer<Task> {
    Ok(Json(views.get(entry.summary.task_id()).await?))
}

pub async fn add(
    State(config): State<CurrentConfig>,
    State(backlogs): Part<Backlogs>,
    Extension(caller): Extension<Caller>,
    Body(backlog): Body<Backlog>,
) -> Answer<Vec<AddedTask>> {
    for task in &backlog.tasks {
        if caller.is_remote
            && let Some(repo) = &task.repo
        {
            require_profiles_repo(&config, task.profile.trim(), repo)?;
        }
    }
    let added = backlogs.add(backlog).await?;
    caller.did("add", None);
    Ok(Json(added))
}

pub async fn say(
    State(config): State<CurrentConfig>,
    State(views): Part<TaskViews>,
    State(mailbox): Part<Mailbox>,
    Extension(caller): Extension<Caller>,
    NamedTask(entry): NamedTask,
    Body(say): Body<Say>,
) -> Answer<Said> {
    let summary = &entry.summary;
    // To wake a task that has ended is to start a run.
    if caller.is_remote && !views.get(summary.task_id()).await?.state.is_open() {
        require_profiles_repo(&config, summary.profile.as_str(), &summary.repo_url)?;
    }
    caller.did_to("say", summary);
    Ok(Json(mailbox.say(summary.task_id(), say, caller.uid).await?))
}

pub async fn stop(
    State(stopper): Part<Stopper>,
    State(views): Part<TaskViews>,
    Extension(caller): Extension<Caller>,
    NamedTask(entry): NamedTask,
) -> Result<Accepted, ApiError> {
    let stopped = stopper.stop(entry.summary.task_id(), caller.uid).await?;
    caller.did_to("stop", &stopped.summary);
    Ok(Accepted(views.session(stopped).await?))
}

pub async fn retry(
    State(config): State<CurrentConfig>,
    State(restarter): Part<Restarter>,
    State(views): Part<TaskViews>,
    Extension(caller): Extension<Caller>,
    NamedTask(entry): NamedTask,
    Body(request): Body<RetryRequest>,
) -> Result<Accepted, ApiError> {
    let summary = &entry.summary;
    if caller.is_remote {
        require_profiles_repo(&config, summary.profile.as_str(), &summary.repo_url)?;
    }
    let retried = restarter.retry(summary.task_id(), request).await?;
    caller.did_to("retry", &retried.summary);
    Ok(Accepted(views.session(retried).await?))
}
