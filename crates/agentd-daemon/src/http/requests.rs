//! What handlers take. Their errors are JSON like all others.

use std::time::Duration;

use agentd_core::summary::Summary;
use agentd_core::text::without_url_secrets;
use agentd_core::units::show_size;
use agentd_protocol::api::MAX_REQUEST_BYTES;
use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::{HeaderMap, StatusCode, request};
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::describe::{Describe, json_of};
use super::replies::ApiError;
use super::state::Api;
use crate::refusal::Refusal;
use crate::store::ledger::Entry;

/// For a request's head, and again for its body.
pub const READ_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Caller {
    /// At the other end of the socket. Whoever has the token acts as the daemon's own user.
    pub uid: u32,
    pub is_remote: bool,
}

impl Caller {
    pub fn did(self, action: &str, profile: Option<&str>) {
        self.log(action, None, profile);
    }

    pub fn did_to(self, action: &str, summary: &Summary) {
        self.log(action, Some(summary.session_id.to_string()), Some(summary.profile.as_str()));
    }

    pub fn log(self, action: &str, session_id: Option<String>, profile: Option<&str>) {
        let (uid, via) = (self.uid, if self.is_remote { "web" } else { "socket" });
        tracing::info!(
            event = "operator.action",
            action,
            uid,
            via,
            session_id,
            profile,
            "operator action"
        );
    }
}

/// The session that the path names: by its id, a prefix of that, or `last`.
pub struct Named(pub Entry);

impl Describe for Named {}

impl FromRequestParts<Api> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut request::Parts, api: &Api) -> Result<Self, ApiError> {
        Ok(Self(api.ledger.named(&name_in(parts).await?).await?))
    }
}

/// A session of the task that the path names, in the same way.
pub struct NamedTask(pub Entry);

impl Describe for NamedTask {}

impl FromRequestParts<Api> for NamedTask {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut request::Parts, api: &Api) -> Result<Self, ApiError> {
        Ok(Self(api.ledger.named_task(&name_in(parts).await?).await?))
    }
}

async fn name_in(parts: &mut request::Parts) -> Result<String, Refusal> {
    let path = Path::<String>::from_request_parts(parts, &()).await;
    Ok(path.map_err(|error| Refusal::Invalid(error.body_text()))?.0)
}

/// A whole body, within `limit` and the deadline.
pub async fn read_body(body: axum::body::Body, limit: usize) -> Result<Bytes, ApiError> {
    let too_large = || {
        let problem = format!("a request may have at most {}", show_size(limit as u64));
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem)
    };
    let too_slow = |_| {
        let problem = format!("the request did not arrive within {} s", READ_DEADLINE.as_secs());
        ApiError::new(StatusCode::REQUEST_TIMEOUT, problem)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let reading = tokio::time::timeout(READ_DEADLINE, axum::body::to_bytes(body, limit));
    reading.await.map_err(too_slow)?.map_err(|_| too_large())
}

/// No body is `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, State: Sync> FromRequest<State> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &State) -> Result<Self, ApiError> {
        let bytes = read_body(request.into_body(), MAX_REQUEST_BYTES).await?;
        let parsed = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes });
        let invalid = |error: serde_json::Error| {
            Refusal::Invalid(format!(
                "the request is not valid: {}",
                without_url_secrets(&error.to_string())
            ))
        };
        Ok(Self(parsed.map_err(invalid)?))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, State: Sync> FromRequestParts<State> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut request::Parts, _: &State) -> Result<Self, ApiError> {
        let parsed = axum::extract::Query::try_from_uri(&parts.uri);
        Ok(Self(parsed.map_err(|error| Refusal::Invalid(error.body_text()))?.0))
    }
}

impl<T: JsonSchema> Describe for Body<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["requestBody"] = json!({ "content": json_of::<T>(schemas) });
    }
}

impl<T: JsonSchema> Describe for Query<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let fields = T::json_schema(schemas).to_value()["properties"].as_object().cloned();
        let parameters = fields
            .into_iter()
            .flatten()
            .map(|(name, schema)| json!({ "name": name, "in": "query", "schema": schema }));
        operation["parameters"].as_array_mut().expect("it has been set").extend(parameters);
    }
}

/// A header that is not UTF-8 reads as empty.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default())
}
