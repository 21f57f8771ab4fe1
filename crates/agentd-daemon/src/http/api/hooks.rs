//! `POST /hooks/PROFILE`.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::Profile;
use agentd_core::webhook::{Delivery, Fault, MAX_BODY_BYTES, Webhook, has_proof};
use agentd_protocol::api::Ignored;
use axum::body::HttpBody;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use crate::clock::now;
use crate::config::CurrentConfig;
use crate::credentials;
use crate::http::describe::{Describe, json_of};
use crate::http::port::Port;
use crate::http::replies::ApiError;
use crate::http::requests::{header, read_body};
use crate::http::state::Part;
use crate::metrics::{Metrics, Refused};
use crate::triggers::{Verdict, Webhooks};

/// Only bodies up to this size are read without taking turns.
const SMALL_BODY_BYTES: u64 = 256 << 10;
const TURN_PATIENCE: Duration = Duration::from_secs(5);

/// A forge shows the answer to all who may manage its hooks, so it holds nothing but the id.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Started {
    session_id: agentd_core::names::SessionId,
}

pub async fn deliver(
    State(config): State<CurrentConfig>,
    State(webhooks): Part<Webhooks>,
    State(metrics): Part<Metrics>,
    Extension(port): Extension<Arc<Port>>,
    Path(name): Path<String>,
    request: Request,
) -> Result<Verdict, ApiError> {
    let verdict = async {
        let config = config.get();
        let profile = config.profiles.iter().find(|profile| profile.name.as_str() == name);
        let Some(profile @ Profile { webhook: Some(webhook), repo: Some(repo), .. }) = profile
        else {
            let problem = "no profile of this name has a webhook";
            return Err(ApiError::new(StatusCode::NOT_FOUND, problem));
        };
        let delivery = receive(&port, webhook, request).await?;
        Ok(webhooks.deliver(profile, webhook, repo, delivery).await?)
    };
    verdict.await.inspect_err(|_| metrics.refused(Refused::Webhook))
}

async fn receive(port: &Port, webhook: &Webhook, request: Request) -> Result<Delivery, ApiError> {
    let (head, body) = request.into_parts();
    let not_signed = || {
        let problem =
            "the signature or token is missing or wrong; give the hook the secret of secret_source";
        ApiError::new(StatusCode::UNAUTHORIZED, problem)
    };
    if !has_proof(&|name: &str| header(&head.headers, name)) {
        return Err(not_signed());
    }
    let is_large = body.size_hint().upper().is_none_or(|bytes| bytes > SMALL_BODY_BYTES);
    let busy = |_| {
        ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            "other large deliveries are being read; deliver it again",
        )
    };
    let turn = tokio::time::timeout(TURN_PATIENCE, port.large_bodies.acquire());
    let _turn = if is_large { Some(turn.await.map_err(busy)?) } else { None };
    let body = read_body(body, MAX_BODY_BYTES).await?;
    let secret = credentials::from_variable(&webhook.secret_source).ok();
    let secret = secret.filter(|secret| !secret.expose().trim().is_empty()).ok_or_else(|| {
        ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the daemon lacks the variable of secret_source; see its log",
        )
    })?;
    let check = move || {
        Delivery::check(
            |name: &str| header(&head.headers, name),
            &body,
            secret.expose().trim(),
            now(),
        )
    };
    agentd_host::blocking(check).await.map_err(|fault| match fault {
        Fault::NotSigned => not_signed(),
        Fault::Stale => ApiError::new(
            StatusCode::UNAUTHORIZED,
            "the signature is for a time over five minutes away; check both clocks",
        ),
        Fault::NotJson => {
            ApiError::new(StatusCode::BAD_REQUEST, "the payload is not a JSON object")
        }
    })
}

impl IntoResponse for Verdict {
    fn into_response(self) -> Response {
        match self {
            Self::Started(session_id) => {
                (StatusCode::ACCEPTED, Json(Started { session_id })).into_response()
            }
            Self::Ignored(ignored) => Json(Ignored { ignored }).into_response(),
        }
    }
}

impl Describe for Verdict {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["security"] = json!([]);
        operation["requestBody"] =
            json!({ "content": json_of::<serde_json::Map<String, Value>>(schemas) });
        Json::<Ignored>::describe(operation, schemas);
        operation["responses"]["202"] = json!({ "description": "The run is in the ledger", "content": json_of::<Started>(schemas) });
    }
}
