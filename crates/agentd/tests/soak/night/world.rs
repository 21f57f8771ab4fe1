//! The model and the git server of the night, each of which can be out.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use agentd_testkit::{Server, Turn, git_backend, model};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use serde_json::{Value, json};

/// A task's request is this word, and the calls that its model is to make as JSON.
pub const PLAN: &str = "PLAN";

#[derive(Default)]
pub struct Outage {
    pub is_on: AtomicBool,
    pub refusals: AtomicUsize,
}

impl Outage {
    fn refuses(&self) -> bool {
        let is_on = self.is_on.load(Ordering::Relaxed);
        self.refusals.fetch_add(is_on.into(), Ordering::Relaxed);
        is_on
    }
}

pub fn start_model(quota: Arc<Outage>) -> Server {
    let spent =
        json!({ "error": { "code": "insufficient_quota", "message": "The quota is spent." } });
    let script = move |request: &Value| {
        if quota.refuses() { Turn::raw(429, &spent) } else { next_turn(request) }
    };
    Server::start(model(script), None)
}

/// It goes by the conversation alone, so one that a wake has spoiled does a step twice or never.
fn next_turn(request: &Value) -> Turn {
    let messages = request["messages"].as_array().unwrap();
    let plan = messages.iter().find_map(|it| it["content"].as_str()?.split_once(PLAN)).unwrap().1;
    let plan: Vec<(String, Value)> = serde_json::from_str(plan.lines().next().unwrap()).unwrap();

    // A parent that is shown its child's question waits again, which leaves that to the operator.
    let is_step = |message: &&Value| {
        message["role"] == "tool" && !message["content"].to_string().contains("It asks")
    };
    match plan.get(messages.iter().filter(is_step).count()) {
        Some((tool, arguments)) => Turn::call(tool, arguments.clone()),
        None => Turn::end("success", "Every step is done."),
    }
}

pub fn start_git_server(root: &Path, outage: Arc<Outage>) -> Server {
    let gate = move |request: Request, next: Next| {
        let refuses = outage.refuses();
        async move {
            if refuses {
                StatusCode::SERVICE_UNAVAILABLE.into_response()
            } else {
                next.run(request).await
            }
        }
    };
    Server::start(git_backend(root.into()).layer(from_fn(gate)), None)
}
