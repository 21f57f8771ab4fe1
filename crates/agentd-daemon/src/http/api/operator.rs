//! The paths by which an operator steers the daemon.

use std::sync::Arc;

use agentd_config::ConfigError;
use agentd_host::blocking;
use agentd_protocol::api::{
    ErrorBody, PauseRequest, Paused, PruneRequest, Pruned, Reloaded, WebAccess,
};
use anyhow::Context;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};

use crate::config::CurrentConfig;
use crate::disk::Retention;
use crate::http::port::Port;
use crate::http::replies::{Answer, ApiError};
use crate::http::requests::{Body, Caller};
use crate::http::state::Part;
use crate::refusal::Refusal;
use crate::reload::Reloader;
use crate::store::pauses::Pauses;

pub async fn reload(
    State(reloader): Part<Reloader>,
    Extension(caller): Extension<Caller>,
) -> Answer<Reloaded> {
    caller.did("reload", None);
    reloader.reload().map(Json).map_err(|error| {
        let details = error.downcast_ref::<ConfigError>().map(|error| error.details.clone());
        let error = format!("nothing has changed, because {error}");
        ApiError(StatusCode::BAD_REQUEST, ErrorBody { error, details: details.unwrap_or_default() })
    })
}

pub async fn paused(State(pauses): Part<Pauses>) -> Json<Paused> {
    Json(pauses.current())
}

pub async fn set_paused<const HOLDS: bool>(
    State(config): State<CurrentConfig>,
    State(pauses): Part<Pauses>,
    Extension(caller): Extension<Caller>,
    Body(PauseRequest { profile }): Body<PauseRequest>,
) -> Answer<Paused> {
    let config = config.get();
    let mut name = None;
    if let Some(profile) = &profile {
        name = Some(config.profile(profile).map_err(Refusal::Unknown)?.name.clone());
    }

    let paused =
        if HOLDS { pauses.pause(name).await? } else { pauses.unpause(name, &config).await? };
    caller.did(if HOLDS { "pause" } else { "unpause" }, profile.as_deref());
    Ok(Json(paused))
}

pub async fn prune(
    State(retention): Part<Retention>,
    Extension(caller): Extension<Caller>,
    Body(PruneRequest { ended_before, dry_run }): Body<PruneRequest>,
) -> Answer<Pruned> {
    if dry_run {
        return Ok(Json(Pruned { records: retention.prunable(ended_before).await?.len() }));
    }
    caller.did("prune", None);
    // A task of its own, because a client that vanishes must not stop this half way.
    let by = format!("uid {}", caller.uid);
    let pruning = tokio::spawn(async move { retention.prune(ended_before, by).await });
    Ok(Json(Pruned { records: pruning.await.map_err(anyhow::Error::from)?? }))
}

pub async fn web<const REPLACES: bool>(
    State(port): State<Option<Arc<Port>>>,
    Extension(caller): Extension<Caller>,
) -> Answer<WebAccess> {
    let off =
        "the dashboard is off; set listen = \"127.0.0.1:8766\" in [daemon], and restart the daemon";
    let port = port.ok_or_else(|| Refusal::Invalid(off.into()))?;
    if REPLACES {
        let port = Arc::clone(&port);
        blocking(move || port.token.replace()).await.context("cannot store the new token")?;
        caller.did("replace_token", None);
    }
    Ok(Json(WebAccess { url: port.site.url(), token: port.token.expose() }))
}
