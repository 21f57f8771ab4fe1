//! What handlers return.

use std::marker::PhantomData;

use agentd_protocol::api::{ErrorBody, Session};
use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use super::describe::{Describe, json_of};
use crate::refusal::Refusal;

pub type Answer<T> = Result<Json<T>, ApiError>;

pub struct ApiError(pub StatusCode, pub ErrorBody);

impl ApiError {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self(status, ErrorBody { error: error.into(), details: Vec::new() })
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            Refusal::Problems(error, details) => {
                return Self(StatusCode::BAD_REQUEST, ErrorBody { error, details });
            }
            Refusal::Unknown(_) => StatusCode::NOT_FOUND,
            Refusal::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, refusal.to_string())
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        Refusal::from(error).into()
    }
}

/// What was asked for goes on after the answer.
pub struct Accepted(pub Session);

impl IntoResponse for Accepted {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, Json(self.0)).into_response()
    }
}

impl Describe for Accepted {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["responses"]["202"] =
            json!({ "description": "Accepted", "content": json_of::<Session>(schemas) });
    }
}

/// A body that is sent as it is made.
pub struct Streamed<T>(Body, PhantomData<T>);

pub trait Media {
    const TYPE: &str;

    fn schema(_: &mut SchemaGenerator) -> Value {
        json!({ "type": "string" })
    }
}

pub struct Text;
pub struct Frames;
pub struct ServerEvents;
pub struct Prometheus;

impl Media for Text {
    const TYPE: &str = "text/plain; charset=utf-8";
}

impl Media for Frames {
    const TYPE: &str = "application/octet-stream";
}

impl Media for ServerEvents {
    const TYPE: &str = "text/event-stream";
}

impl Media for Prometheus {
    const TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
}

impl<T: JsonSchema> Media for Vec<T> {
    const TYPE: &str = "application/json";

    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schemas.subschema_for::<Self>().into()
    }
}

impl<T: Serialize + Send + 'static> Streamed<Vec<T>> {
    /// One JSON array of all the pages.
    pub fn array(pages: impl Stream<Item = anyhow::Result<Vec<T>>> + Send + 'static) -> Self {
        let mut separator: &[u8] = b"";
        let items = pages.map(move |page| {
            let mut json = Vec::new();
            for item in page? {
                json.extend(std::mem::replace(&mut separator, b","));
                serde_json::to_writer(&mut json, &item)?;
            }
            anyhow::Ok(json)
        });
        let text = |text: &str| stream::iter([Ok(Vec::from(text))]);
        Body::from_stream(text("[").chain(items).chain(text("]"))).into()
    }
}

impl<T> From<Body> for Streamed<T> {
    fn from(body: Body) -> Self {
        Self(body, PhantomData)
    }
}

impl<T: Media> IntoResponse for Streamed<T> {
    fn into_response(self) -> Response {
        // The second keeps nginx from holding the stream back.
        ([(header::CONTENT_TYPE, T::TYPE)], [("x-accel-buffering", "no")], self.0).into_response()
    }
}

impl<T: Media> Describe for Streamed<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let content = json!({ T::TYPE: { "schema": T::schema(schemas) } });
        operation["responses"]["200"] = json!({ "description": "Done", "content": content });
    }
}
