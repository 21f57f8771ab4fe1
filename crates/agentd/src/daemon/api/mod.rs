//! The socket: HTTP and JSON, for the daemon's own user.

mod feed;
mod operator;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use agentd_core::api::{ErrorBody, MAX_REQUEST_BYTES};
use agentd_core::units::show_size;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::{StatusCode, header, request};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use tokio::net::UnixListener;

use super::Daemon;
use super::intake::Refusal;

/// For a request's head, and again for its body.
const READ_DEADLINE: Duration = Duration::from_secs(10);

/// The uid at the other end of the connection.
#[derive(Clone, Copy)]
struct Caller(u32);

impl Caller {
    fn did(
        self,
        action: &str,
        session: Option<agentd_core::names::SessionId>,
        profile: Option<&str>,
    ) {
        let session_id = session.map(|id| id.to_string());
        tracing::info!(
            event = "operator.action",
            action,
            uid = self.0,
            session_id,
            profile,
            "operator action"
        );
    }
}

pub async fn serve(listener: UnixListener, daemon: Arc<Daemon>) {
    let routes = routes::all(daemon);
    let own_uid = nix::unistd::geteuid().as_raw();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely. Deadlines will free some.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The socket's mode says the same, but someone may have changed it.
        let Some(uid) =
            stream.peer_cred().ok().map(|peer| peer.uid()).filter(|uid| [own_uid, 0].contains(uid))
        else {
            tracing::warn!(event = "api.stranger_refused", "another user connected to the socket");
            continue;
        };
        let service = TowerToHyperService::new(routes.clone().layer(Extension(Caller(uid))));
        let mut http = hyper::server::conn::http1::Builder::new();
        tokio::spawn(
            http.timer(TokioTimer::new())
                .header_read_timeout(READ_DEADLINE)
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

pub struct ApiError(StatusCode, String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(ErrorBody { error: self.1, details: Vec::new() })).into_response()
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            Refusal::Unknown(_) => StatusCode::NOT_FOUND,
            Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, refusal.to_string())
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        Refusal::from(error).into()
    }
}

/// A JSON body within the size limit and the deadline. No body is `{}`.
struct Body<T>(T);

impl<T: DeserializeOwned, State: Sync> FromRequest<State> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &State) -> Result<Self, ApiError> {
        let too_large = || {
            ApiError(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("a request may have at most {}", show_size(MAX_REQUEST_BYTES as u64)),
            )
        };
        let announced = request
            .headers()
            .get(header::CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        if announced.is_some_and(|length| length > MAX_REQUEST_BYTES as u64) {
            return Err(too_large());
        }
        let reading = tokio::time::timeout(
            READ_DEADLINE,
            axum::body::to_bytes(request.into_body(), MAX_REQUEST_BYTES),
        );
        let too_slow = |_| {
            ApiError(
                StatusCode::REQUEST_TIMEOUT,
                format!("the request did not arrive within {} s", READ_DEADLINE.as_secs()),
            )
        };
        let bytes = reading.await.map_err(too_slow)?.map_err(|_| too_large())?;
        let parsed = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes });
        parsed.map(Self).map_err(|error| {
            ApiError(
                StatusCode::BAD_REQUEST,
                format!(
                    "the request is not valid: {}",
                    agentd_core::text::without_url_secrets(&error.to_string())
                ),
            )
        })
    }
}

/// A query string, whose errors are JSON like all others.
struct Query<T>(T);

impl<T: DeserializeOwned, State: Sync> FromRequestParts<State> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut request::Parts, _: &State) -> Result<Self, ApiError> {
        let parsed = axum::extract::Query::try_from_uri(&parts.uri);
        parsed
            .map(|query| Self(query.0))
            .map_err(|error| ApiError(StatusCode::BAD_REQUEST, error.body_text()))
    }
}
