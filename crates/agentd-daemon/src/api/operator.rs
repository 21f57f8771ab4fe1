//! The paths by which an operator steers the daemon and answers its sessions.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::ConfigError;
use agentd_core::talk::Say;
use agentd_protocol::api::{
    Approval, ErrorBody, PauseRequest, Paused, PruneRequest, Pruned, Reloaded, Said, Session,
    ShellAccess, WebAccess,
};
use anyhow::Context;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};

use super::replies::Answer;
use super::requests::Named;
use super::{ApiError, Body, Caller, Shared};
use crate::Daemon;
use crate::intake::Refusal;
use crate::session::Talk;
use crate::store::ledger::Entry;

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
    caller.did_to(action, summary);
    Ok(talk)
}

pub async fn say(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
    Body(say): Body<Say>,
) -> Answer<Said> {
    let answers = talk_with(&daemon, caller, "say", &entry)
        .await?
        .say(say, caller.uid)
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
        .note_shell(caller.uid)
        .map_err(Refusal::Invalid)?;
    Ok(Json(ShellAccess { folder: daemon.state.session(entry.summary.session_id).0 }))
}

pub async fn publish(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(Entry { summary, .. }): Named,
) -> Answer<Session> {
    caller.did_to("publish", &summary);
    Ok(Json(daemon.present(daemon.publish_again(summary.session_id, caller.uid).await?)))
}

pub async fn give_up_push(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(Entry { summary, .. }): Named,
) -> Answer<Session> {
    let entry = daemon.give_up_push(summary.session_id, caller.uid).await?;
    caller.did_to("give_up_push", &summary);
    Ok(Json(daemon.present(entry)))
}

pub async fn unpublished(State(daemon): Shared) -> Answer<Vec<Session>> {
    Ok(Json(
        daemon.ledger.unpublished().await?.into_iter().map(|entry| daemon.present(entry)).collect(),
    ))
}

pub async fn approvals(State(daemon): Shared) -> Answer<Vec<Approval>> {
    Ok(Json(daemon.approvals().await?))
}

pub async fn answer<const APPROVES: bool>(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Path(number): Path<String>,
) -> Answer<Approval> {
    let unknown = || {
        Refusal::Unknown(format!(
            "nothing waits under the number {number}; agentd approvals lists what does"
        ))
    };
    let number = number.parse().map_err(|_| unknown())?;
    let approval = match daemon.gateway.approvals.answer(number, APPROVES, caller.uid).await {
        Some(approval) => approval,
        None => daemon.answer_push(number, APPROVES, caller.uid).await?.ok_or_else(unknown)?,
    };
    let action = if APPROVES { "approve" } else { "deny" };
    caller.log(action, Some(approval.session_id.to_string()), Some(approval.profile.as_str()));
    Ok(Json(approval))
}

pub async fn reload(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
) -> Answer<Reloaded> {
    caller.did("reload", None);
    daemon.reload().map(Json).map_err(|error| {
        let details = error.downcast_ref::<ConfigError>().map(|failure| failure.details.clone());
        let error = format!("nothing has changed, because {error}");
        ApiError(StatusCode::BAD_REQUEST, ErrorBody { error, details: details.unwrap_or_default() })
    })
}

pub async fn paused(State(daemon): Shared) -> Json<Paused> {
    Json(daemon.pauses.current())
}

pub async fn set_paused<const HOLDS: bool>(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Body(PauseRequest { profile }): Body<PauseRequest>,
) -> Answer<Paused> {
    let paused = daemon.set_paused(profile.as_deref(), HOLDS).await?;
    caller.did(if HOLDS { "pause" } else { "unpause" }, profile.as_deref());
    Ok(Json(paused))
}

pub async fn prune(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Body(PruneRequest { ended_before, dry_run }): Body<PruneRequest>,
) -> Answer<Pruned> {
    if dry_run {
        return Ok(Json(Pruned { records: daemon.prunable(ended_before).await?.len() }));
    }
    caller.did("prune", None);
    // A task of its own, because a client that vanishes must not stop this half way.
    let pruning =
        tokio::spawn(
            async move { daemon.prune(ended_before, format!("uid {}", caller.uid)).await },
        );
    Ok(Json(Pruned { records: pruning.await.map_err(anyhow::Error::from)?? }))
}

pub async fn web<const REPLACES: bool>(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
) -> Answer<WebAccess> {
    let off =
        "the dashboard is off; set listen = \"127.0.0.1:8766\" in [daemon], and restart the daemon";
    let web = daemon.web.as_ref().ok_or_else(|| Refusal::Invalid(off.into()))?;
    if REPLACES {
        let web = Arc::clone(web);
        let replaced = agentd_host::blocking(move || web.token.replace()).await;
        replaced.context("cannot store the new token")?;
        caller.did("replace_token", None);
    }
    Ok(Json(WebAccess { url: web.site.url(), token: web.token.expose() }))
}
