//! What each path does. `docs/api.md` lists them.

use std::sync::Arc;

use agentd_core::api::{
    FeedQuery, Filter, PruneRequest, Pruned, ResumeRequest, RunRequest, Session, SkippedFire,
};
use agentd_core::frame::Frame;
use agentd_core::summary::Trigger;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::{StatusCode, header, request};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{ApiError, Body, Caller, Query, feed, operator};
use crate::daemon::Daemon;
use crate::daemon::intake::Refusal;
use crate::daemon::ledger::Entry;

pub type Shared = State<Arc<Daemon>>;
pub type Answer<T> = Result<Json<T>, ApiError>;
type Accepted = Result<(StatusCode, Json<Session>), ApiError>;

pub fn all(daemon: Arc<Daemon>) -> Router {
    Router::new()
        .route("/v1/sessions", get(list).post(run))
        .route("/v1/sessions/{id}", get(show))
        .route("/v1/sessions/{id}/output", get(output))
        .route("/v1/sessions/{id}/feed", get(framed_feed))
        .route("/v1/sessions/{id}/stop", post(stop))
        .route("/v1/sessions/{id}/resume", post(resume))
        .route("/v1/sessions/{id}/say", post(operator::say))
        .route("/v1/sessions/{id}/shell", post(operator::shell))
        .route("/v1/sessions/{id}/publish", post(operator::publish))
        .route("/v1/unpublished", get(operator::unpublished))
        .route("/v1/approvals", get(operator::approvals))
        .route("/v1/approvals/{number}/{answer}", post(operator::answer))
        .route("/v1/reload", post(operator::reload))
        .route("/v1/pause", get(operator::paused).post(operator::pause))
        .route("/v1/unpause", post(operator::unpause))
        .route("/v1/skipped-fires", get(skipped_fires))
        .route("/v1/prune", post(prune))
        .fallback(async || {
            ApiError(
                StatusCode::NOT_FOUND,
                "there is no such path; this daemon's paths start with /v1/".into(),
            )
        })
        .with_state(daemon)
}

/// The session that the path names: by its id, a prefix of that, or `last`.
pub struct Named(pub Entry);

impl FromRequestParts<Arc<Daemon>> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(
        parts: &mut request::Parts,
        daemon: &Arc<Daemon>,
    ) -> Result<Self, ApiError> {
        let Path(id) = Path::<String>::from_request_parts(parts, daemon)
            .await
            .map_err(|error| Refusal::Invalid(error.body_text()))?;
        let mut found = daemon.ledger.matching(&id).await?;
        match (found.pop(), found.is_empty()) {
            (Some(entry), true) => Ok(Self(entry)),
            (Some(_), false) => Err(Refusal::Invalid(format!(
                "more than one session starts with {id}; give more of the id"
            ))
            .into()),
            (None, _) => Err(Refusal::Unknown(format!(
                "there is no session {id}; agentd ps --all lists them"
            ))
            .into()),
        }
    }
}

fn accepted(daemon: &Daemon, action: &str, caller: Caller, entry: Entry) -> Accepted {
    caller.did(action, Some(entry.summary.session_id), Some(entry.summary.profile.as_str()));
    Ok((StatusCode::ACCEPTED, Json(daemon.present(entry))))
}

async fn run(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Body(request): Body<RunRequest>,
) -> Accepted {
    accepted(&daemon, "run", caller, daemon.submit(request, Trigger::Manual).await?)
}

async fn resume(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(parent): Named,
    Body(request): Body<ResumeRequest>,
) -> Accepted {
    accepted(&daemon, "resume", caller, daemon.resume(parent, request).await?)
}

async fn stop(
    State(daemon): Shared,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
) -> Accepted {
    daemon.stop(entry.summary.session_id, caller.0);
    accepted(&daemon, "stop", caller, entry)
}

async fn list(
    State(daemon): Shared,
    Query(filter): Query<Filter>,
) -> Result<impl IntoResponse, ApiError> {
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
    let array = text("[").chain(sessions).chain(text("]"));
    Ok(([(header::CONTENT_TYPE, "application/json")], axum::body::Body::from_stream(array)))
}

async fn show(State(daemon): Shared, Named(entry): Named) -> Answer<Session> {
    Ok(Json(daemon.present(entry)))
}

async fn framed_feed(
    State(daemon): Shared,
    Named(entry): Named,
    Query(query): Query<FeedQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let frames = feed::open(daemon, entry.summary.session_id, query).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/octet-stream")],
        axum::body::Body::from_stream(frames.map_ok(|frame| frame.to_bytes())),
    ))
}

async fn output(
    State(daemon): Shared,
    Named(entry): Named,
    Query(query): Query<FeedQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let frames = feed::open(
        daemon,
        entry.summary.session_id,
        FeedQuery { from: query.from.or(Some(0)), ..query },
    )
    .await?;
    let text = frames.map_ok(|frame| {
        if let Frame::Output(chunk) = frame { chunk.bytes } else { bytes::Bytes::new() }
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], axum::body::Body::from_stream(text)))
}

async fn skipped_fires(State(daemon): Shared) -> Answer<Vec<SkippedFire>> {
    Ok(Json(daemon.ledger.skipped().await?))
}

async fn prune(
    State(daemon): Shared,
    Extension(Caller(uid)): Extension<Caller>,
    Body(request): Body<PruneRequest>,
) -> Answer<Pruned> {
    if request.dry_run {
        return Ok(Json(Pruned { records: daemon.prunable(request.ended_before).await?.len() }));
    }
    Caller(uid).did("prune", None, None);
    // A task of its own, because a client that vanishes must not stop this half way.
    let pruning =
        tokio::spawn(async move { daemon.prune(request.ended_before, format!("uid {uid}")).await });
    Ok(Json(Pruned { records: pruning.await.map_err(anyhow::Error::from)?? }))
}
