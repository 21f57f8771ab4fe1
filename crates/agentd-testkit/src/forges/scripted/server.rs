//! Serves a scripted forge: its git, and its API with dates and conditional requests.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use serde_json::Value;

use super::call::{Answer, Call, login};
use super::site::Scripted;
use super::world::World;
use crate::forges::site::READER;
use crate::{Server, git_backend};

/// The error says what the real forge would not know, or would not say.
type Api = fn(&mut World, &Call) -> Result<Answer, String>;

pub fn serve(site: &Scripted, api: Api) -> Server {
    let git = git_backend(site.world().repository.root().into());
    let git = git.layer(from_fn_with_state(site.clone(), guard_git));

    let site = site.clone();
    let handler = any(async move |head: Parts, body: Bytes| {
        respond(&mut site.world(), api, &Call::new(head, &body))
    });
    let routes = Router::new().route("/api/{*rest}", handler.clone());
    Server::start(routes.route("/storage/{*rest}", handler).merge(git), None)
}

async fn guard_git(State(site): State<Scripted>, request: Request, next: Next) -> Response {
    let is_push = request.uri().to_string().ends_with("git-receive-pack");
    match login(request.headers()) {
        None => {
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"git\"")];
            (StatusCode::UNAUTHORIZED, challenge).into_response()
        }
        Some(READER) if is_push => StatusCode::FORBIDDEN.into_response(),
        Some(login) => {
            let response = next.run(request).await;
            if is_push {
                site.world().follow_push(login);
            }
            response
        }
    }
}

fn respond(world: &mut World, api: Api, call: &Call) -> Response {
    // A client would take a panic here for an outage, and the test would not fail.
    let answer = catch_unwind(AssertUnwindSafe(|| api(world, call)));
    let answer = answer.unwrap_or_else(|_| Err("the server panicked".into()));
    let Answer { status, headers, body } = answer.unwrap_or_else(|mismatch| {
        world.mismatches.push(format!("{} {}: {mismatch}", call.method, call.path));
        Answer::refusal(501, &mismatch)
    });

    let date = world.now().format("%a, %d %b %Y %T GMT").to_string();
    let mut response = Response::builder().status(status).header(header::DATE, date);
    for (name, value) in headers {
        response = response.header(name, value);
    }
    let (content_type, content) = match body {
        Value::Null => ("text/plain", String::new()),
        Value::String(text) => ("text/plain", text),
        json => ("application/json; charset=utf-8", json.to_string()),
    };

    if call.method == "GET" && status == 200 {
        let tag = entity_tag(&content);
        response = response.header(header::ETAG, &tag);
        if call.headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *tag) {
            return response.status(304).body(Body::empty()).unwrap();
        }
    }
    response.header(header::CONTENT_TYPE, content_type).body(content.into()).unwrap()
}

fn entity_tag(content: &str) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("W/\"{:x}\"", hasher.finish())
}
