//! What each path does. `docs/api.md` lists them.

use std::sync::Arc;

use agentd_core::api::{
    Approval, FeedQuery, Filter, PruneRequest, Pruned, ResumeRequest, RunRequest, Session,
    SkippedFire,
};
use agentd_core::frame::Frame;
use agentd_core::summary::Trigger;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::{StatusCode, header, request};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures_util::TryStreamExt;

use super::{ApiError, Body, Caller, Query, feed};
use crate::daemon::Daemon;
use crate::daemon::intake::Refusal;
use crate::daemon::ledger::Entry;

type Shared = State<Arc<Daemon>>;
type Answer<T> = Result<Json<T>, ApiError>;
type Accepted = Result<(StatusCode, Json<Session>), ApiError>;

pub fn all(daemon: Arc<Daemon>) -> Router {
    Router::new()
        .route("/v1/sessions", get(list).post(run))
        .route("/v1/sessions/{id}", get(show))
        .route("/v1/sessions/{id}/output", get(output))
        .route("/v1/sessions/{id}/feed", get(framed_feed))
        .route("/v1/sessions/{id}/stop", post(stop))
        .route("/v1/sessions/{id}/resume", post(resume))
        .route("/v1/approvals", get(approvals))
        .route("/v1/approvals/{number}/{answer}", post(answer))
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
struct Named(Entry);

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

fn accepted(daemon: &Daemon, action: &str, Caller(uid): Caller, entry: Entry) -> Accepted {
    let (session_id, profile) = (entry.summary.session_id, &entry.summary.profile);
    tracing::info!(event = "operator.action", action, uid, %session_id, %profile, "operator action");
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

async fn list(State(daemon): Shared, Query(filter): Query<Filter>) -> Answer<Vec<Session>> {
    Ok(Json(
        daemon.ledger.list(filter).await?.into_iter().map(|entry| daemon.present(entry)).collect(),
    ))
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

async fn approvals(State(daemon): Shared) -> Answer<Vec<Approval>> {
    Ok(Json(daemon.gateway.approvals.list()))
}

async fn answer(
    State(daemon): Shared,
    Extension(Caller(uid)): Extension<Caller>,
    Path((number, action)): Path<(String, String)>,
) -> Answer<Approval> {
    let answered = match (number.parse(), action.as_str()) {
        (Ok(number), "approve" | "deny") => {
            daemon.gateway.approvals.answer(number, action == "approve", uid).await
        }
        _ => None,
    };
    let approval = answered.ok_or_else(|| {
        Refusal::Unknown(format!(
            "nothing waits under the number {number}; agentd approvals lists what does"
        ))
    })?;
    let Approval { session_id, profile, target, .. } = &approval;
    tracing::info!(event = "operator.action", action, uid, %session_id, %profile, %target, "operator action");
    Ok(Json(approval))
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
    tracing::info!(event = "operator.action", action = "prune", uid, "operator action");
    // A task of its own, because a client that vanishes must not stop this half way.
    let pruning =
        tokio::spawn(async move { daemon.prune(request.ended_before, format!("uid {uid}")).await });
    Ok(Json(Pruned { records: pruning.await.map_err(anyhow::Error::from)?? }))
}
