//! The paths by which an operator steers the daemon and answers its sessions.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::api::{
    Approval, ErrorBody, PauseRequest, Paused, Reloaded, Said, Say, Session, ShellAccess,
};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};

use super::routes::{Answer, Named, Shared};
use super::{Body, Caller};
use crate::cli::Failure;
use crate::daemon::Daemon;
use crate::daemon::intake::Refusal;
use crate::daemon::ledger::Entry;
use crate::daemon::session::Talk;

/// How long to wait for a session that is about to start.
const START_PATIENCE: Duration = Duration::from_secs(10);

async fn talk_with(
    daemon: &Daemon,
    caller: Caller,
    action: &str,
    Entry { summary, phase, .. }: &Entry,
) -> Result<Arc<Talk>, Refusal> {
    let started = async {
        let mut status = daemon.board.live(summary.session_id)?.status.subscribe();
        status.wait_for(|status| status.talk.is_some() || status.is_sealed).await.ok()?.talk.clone()
    };
    let talk = tokio::time::timeout(START_PATIENCE, started).await.ok().flatten();
    let talk = talk.ok_or_else(|| {
        Refusal::Invalid(format!(
            "session {} is {}, not running",
            summary.session_id,
            phase.state()
        ))
    })?;
    caller.did(action, Some(summary.session_id), Some(summary.profile.as_str()));
    Ok(talk)
}

pub async fn say(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
    Body(Say { text }): Body<Say>,
) -> Answer<Said> {
    let answers = talk_with(&daemon, caller, "say", &entry)
        .await?
        .say(text, caller.0)
        .map_err(Refusal::Invalid)?;
    Ok(Json(Said { answers }))
}

pub async fn shell(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
) -> Answer<ShellAccess> {
    talk_with(&daemon, caller, "shell", &entry)
        .await?
        .note_shell(caller.0)
        .map_err(Refusal::Invalid)?;
    Ok(Json(ShellAccess { folder: daemon.state.session(entry.summary.session_id).0 }))
}

pub async fn publish(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(Entry { summary, .. }): Named,
) -> Answer<Session> {
    caller.did("publish", Some(summary.session_id), Some(summary.profile.as_str()));
    Ok(Json(daemon.present(daemon.publish_again(summary.session_id, caller.0).await?)))
}

pub async fn unpublished(State(daemon): Shared) -> Answer<Vec<Session>> {
    Ok(Json(
        daemon.ledger.unpublished().await?.into_iter().map(|entry| daemon.present(entry)).collect(),
    ))
}

pub async fn approvals(State(daemon): Shared) -> Answer<Vec<Approval>> {
    let mut approvals =
        [daemon.gateway.approvals.list(), daemon.pushes_to_approve().await?].concat();
    approvals.sort_by_key(|approval| approval.number);
    Ok(Json(approvals))
}

pub async fn answer(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Path((number, action)): Path<(String, String)>,
) -> Answer<Approval> {
    let unknown = || {
        Refusal::Unknown(format!(
            "nothing waits under the number {number}; agentd approvals lists what does"
        ))
    };
    let number = number
        .parse()
        .ok()
        .filter(|_| action == "approve" || action == "deny")
        .ok_or_else(unknown)?;
    let approval =
        match daemon.gateway.approvals.answer(number, action == "approve", caller.0).await {
            Some(approval) => approval,
            None => daemon
                .answer_push(number, action == "approve", caller.0)
                .await?
                .ok_or_else(unknown)?,
        };
    caller.did(&action, Some(approval.session_id), Some(approval.profile.as_str()));
    Ok(Json(approval))
}

pub async fn reload(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Reloaded>, (StatusCode, Json<ErrorBody>)> {
    caller.did("reload", None, None);
    daemon.reload().map(Json).map_err(|error| {
        let details = error
            .downcast_ref::<Failure>()
            .map(|failure| failure.details.clone())
            .unwrap_or_default();
        (
            StatusCode::BAD_REQUEST,
            Json(ErrorBody { error: format!("nothing has changed, because {error}"), details }),
        )
    })
}

pub async fn paused(State(daemon): Shared) -> Json<Paused> {
    Json(daemon.paused.lock().unwrap().clone())
}

pub async fn pause(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Body(PauseRequest { profile }): Body<PauseRequest>,
) -> Answer<Paused> {
    Ok(Json(
        daemon
            .set_paused(profile.as_deref(), true)
            .inspect(|_| caller.did("pause", None, profile.as_deref()))?,
    ))
}

pub async fn unpause(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Body(PauseRequest { profile }): Body<PauseRequest>,
) -> Answer<Paused> {
    Ok(Json(
        daemon
            .set_paused(profile.as_deref(), false)
            .inspect(|_| caller.did("unpause", None, profile.as_deref()))?,
    ))
}
