//! `POST /hooks/PROFILE`.

use std::sync::{Arc, Mutex};

use agentd_config::Profile;
use agentd_core::names::ProfileName;
use agentd_core::summary::Trigger;
use agentd_core::text::shorten;
use agentd_core::webhook::{
    Delivery, Excess, Fault, INPUT_NAME, MAX_BODY_BYTES, Pace, Webhook, has_proof,
};
use agentd_protocol::api::{Ignored, Input, RunRequest, SkippedFire};
use axum::body::HttpBody;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::SchemaGenerator;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Web, gitea, header};
use crate::api::{ApiError, Describe, Shared, json_of, read_body};
use crate::metrics::Refused;
use crate::{Daemon, credentials, now};

/// A body must be read before its signature can be checked. All but small ones take turns.
const SMALL_BODY_BYTES: u64 = 256 << 10;
const MOST_LARGE_BODIES: usize = 2;

pub struct Limits {
    large_bodies: Semaphore,
    pace: Mutex<Pace>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { large_bodies: Semaphore::new(MOST_LARGE_BODIES), pace: Mutex::default() }
    }
}

/// A forge shows the answer to all who may manage its hooks, so it holds nothing but the id.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Started {
    session_id: agentd_core::names::SessionId,
}

pub enum Verdict {
    Started(Started),
    Ignored(Ignored),
}

pub async fn deliver(
    State(daemon): Shared,
    Extension(web): Extension<Arc<Web>>,
    Path(name): Path<String>,
    request: Request,
) -> Result<Verdict, ApiError> {
    let verdict = async {
        let config = daemon.config();
        let profile = config.profiles.iter().find(|profile| profile.name.as_str() == name);
        let Some(profile @ Profile { name, webhook: Some(webhook), repo: Some(repo), .. }) =
            profile
        else {
            let problem = "no profile of this name has a webhook";
            return Err(ApiError::new(StatusCode::NOT_FOUND, problem));
        };

        let mut delivery = receive(&web, webhook, request).await?;
        if webhook.check_repository(&delivery, repo).is_ok() {
            gitea::clarify(&web.label_memory, profile, webhook, &mut delivery).await?;
        }

        match webhook.judge(&delivery, repo) {
            Ok(work_unit) => start(&daemon, &web, (name, webhook), delivery, work_unit).await,
            Err(reason) => {
                let reason = shorten(&reason, 300).into_owned();
                tracing::info!(event = "webhook.ignored", profile = %name, reason, "delivery ignored");
                Ok(Verdict::Ignored(Ignored { ignored: reason }))
            }
        }
    };
    verdict.await.inspect_err(|_| daemon.metrics.refused(Refused::Webhook))
}

async fn receive(web: &Web, webhook: &Webhook, request: Request) -> Result<Delivery, ApiError> {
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
    let turn =
        tokio::time::timeout(std::time::Duration::from_secs(5), web.hooks.large_bodies.acquire());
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

async fn start(
    daemon: &Arc<Daemon>,
    web: &Web,
    (profile, webhook): (&ProfileName, &Webhook),
    delivery: Delivery,
    work_unit: Option<String>,
) -> Result<Verdict, ApiError> {
    let session_id = delivery.session_id(profile);
    let started = Verdict::Started(Started { session_id });
    if daemon.ledger.get(session_id).await?.is_some() {
        return Ok(started);
    }
    // No forge tries again by itself for long, so the operator must be able to find these.
    let note = |cause: &str| {
        let cause = format!("a webhook's delivery was refused: {cause}");
        daemon.note_skipped(SkippedFire { profile: profile.clone(), timestamp: now(), cause })
    };
    // Not an error, since GitLab turns off a hook that keeps failing.
    if daemon.is_paused(profile) {
        let ignored = "the profile is paused".to_owned();
        note(&ignored).await;
        return Ok(Verdict::Ignored(Ignored { ignored }));
    }
    let admitted = web.hooks.pace.lock().unwrap().admit((profile, webhook), &delivery, now());
    let input =
        Input { name: INPUT_NAME.parse().expect("it is a file's name"), content: delivery.json };
    let request = RunRequest {
        session_id: Some(session_id),
        profile: profile.to_string(),
        inputs: vec![input],
        work_unit,
        ..RunRequest::default()
    };
    let refusal = match admitted {
        Err(echo @ Excess::Echo) => {
            return Ok(Verdict::Ignored(Ignored { ignored: echo.to_string() }));
        }
        Err(excess) => ApiError::new(StatusCode::TOO_MANY_REQUESTS, excess.to_string()),
        Ok(()) => match daemon.submit(request, Trigger::Webhook).await {
            Ok(_) => return Ok(started),
            Err(refusal) => refusal.into(),
        },
    };
    note(&refusal.1.error).await;
    Err(refusal)
}

impl IntoResponse for Verdict {
    fn into_response(self) -> Response {
        match self {
            Self::Started(started) => (StatusCode::ACCEPTED, Json(started)).into_response(),
            Self::Ignored(ignored) => Json(ignored).into_response(),
        }
    }
}

impl Describe for Request {}

impl Describe for Verdict {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["security"] = json!([]);
        operation["requestBody"] =
            json!({ "content": json_of::<serde_json::Map<String, Value>>(schemas) });
        Json::<Ignored>::describe(operation, schemas);
        operation["responses"]["202"] = json!({ "description": "The run is in the ledger", "content": json_of::<Started>(schemas) });
    }
}
