//! Serving a script's turns over HTTP.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::answer::Answer;
use super::{Turn, chat, messages, responses};

pub fn model(script: impl Fn(&Value) -> Turn + Send + Sync + 'static) -> Router {
    let script = Arc::new(script);
    let route = |format: fn(&Value, &Turn) -> Answer| {
        let script = Arc::clone(&script);
        post(async move |Json(request): Json<Value>| {
            // A script may wait for its test.
            agentd_host::blocking(move || {
                let turn = script(&request);
                reply(&request, &turn, format(&request, &turn))
            })
            .await
        })
    };
    Router::new()
        .route("/v1/messages", route(messages::answer))
        .route("/v1/responses", route(responses::answer))
        .route("/v1/chat/completions", route(chat::answer))
        .layer(DefaultBodyLimit::disable())
}

fn reply(request: &Value, turn: &Turn, Answer { whole, mut events }: Answer) -> Response {
    if let Some((status, body)) = turn.raw.clone() {
        return (StatusCode::from_u16(status).unwrap(), body).into_response();
    }
    if let Some((status, retry_after, message)) = turn.error {
        let status = StatusCode::from_u16(status).unwrap();
        let error = json!({ "error": { "message": message } });
        return (status, [(header::RETRY_AFTER, retry_after)], Json(error)).into_response();
    }
    if request["stream"] != true {
        return Json(whole).into_response();
    }

    if turn.breaks_off {
        events.truncate(events.len() / 2);
    }
    let event = |data: &Value| match (data.as_str(), data["type"].as_str()) {
        (Some(text), _) => format!("data: {text}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {data}\n\n"),
        _ => format!("data: {data}\n\n"),
    };

    // Chunks that end in the middle of events, and of characters.
    let stream = events.iter().map(event).collect::<String>();
    let chunks: Vec<_> =
        stream.as_bytes().chunks(97).map(|chunk| Ok::<_, String>(chunk.to_vec())).collect();
    let body = Body::from_stream(futures_util::stream::iter(chunks));
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}
