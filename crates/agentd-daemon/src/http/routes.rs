//! Every path. `docs/openapi.json` is made from this.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::Value;

use super::api::{
    approvals, contents, hooks, operator, overview, search, sessions, stream, talk, tasks,
};
use super::replies::ApiError;
use super::state::Api;
use super::table::Table;

#[rustfmt::skip]
fn common(table: Table) -> Table {
    table
        .add("GET /v1/tasks", "List tasks, oldest first", tasks::list)
        .add("POST /v1/tasks", "Queue a backlog's new tasks", tasks::add)
        .add("GET /v1/tasks/{id}", "A task, by the id of any of its sessions", tasks::show)
        .add("POST /v1/tasks/{id}/say", "Answer it, wake it, or leave a message", tasks::say)
        .add("POST /v1/tasks/{id}/stop", "Stop it and every task below it", tasks::stop)
        .add("POST /v1/tasks/{id}/retry", "Try it again, from its work", tasks::retry)
        .add("GET /v1/search", "Find tasks by their words and changed paths, newest first", search::find)
        .add("GET /v1/sessions", "List sessions, oldest first", sessions::list)
        .add("POST /v1/sessions", "Start a run", sessions::run)
        .add("GET /v1/sessions/{id}", "A session, by its id, a prefix of that, or last", sessions::show)
        .add("GET /v1/sessions/{id}/latest", "The last of the wakes and retries after it", sessions::latest)
        .add("POST /v1/sessions/{id}/stop", "Stop it", sessions::stop)
        .add("POST /v1/sessions/{id}/resume", "Start a new session from it", sessions::resume)
        .add("POST /v1/sessions/{id}/say", "Answer its question, or leave a message", talk::say)
        .add("POST /v1/sessions/{id}/publish", "Try its push again", approvals::publish)
        .add("DELETE /v1/sessions/{id}/publish", "Give up its failed push", approvals::give_up_push)
        .add("GET /v1/sessions/{id}/output", "Its output", stream::text)
        .add("GET /v1/sessions/{id}/stream", "Its output as server-sent events", stream::events)
        .add("GET /v1/sessions/{id}/feed", "Its output and progress, for agentd's CLI", stream::frames)
        .add("GET /v1/sessions/{id}/diff", "What it changed", contents::diff)
        .add("GET /v1/sessions/{id}/events", "Its events, but for traffic", contents::events)
        .add("GET /v1/sessions/{id}/conversation", "The built-in agent's transcript", contents::conversation)
        .add("GET /v1/sessions/{id}/verification", "Check its record", contents::verification)
        .add("GET /v1/approvals", "What waits for approval", approvals::list)
        .add("POST /v1/approvals/{number}/approve", "Allow it", approvals::answer::<true>)
        .add("POST /v1/approvals/{number}/deny", "Refuse it", approvals::answer::<false>)
        .add("GET /v1/unpublished", "Sessions whose push waits, runs or has failed", approvals::unpublished)
        .add("GET /v1/pause", "What is paused", operator::paused)
        .add("POST /v1/pause", "Hold schedules and webhooks", operator::set_paused::<true>)
        .add("POST /v1/unpause", "Let them start runs again", operator::set_paused::<false>)
        .add("GET /v1/overview", "What runs, waits and fires next", overview::overview)
        .add("GET /v1/skipped-fires", "Fires and deliveries that were skipped", overview::skipped_fires)
        .add("GET /v1/spending", "What was spent on each day", overview::spending)
        .add("GET /metrics", "Metrics for Prometheus", overview::metrics)
}

/// These reach the host itself.
#[rustfmt::skip]
fn local(table: Table) -> Table {
    table
        .add("POST /v1/sessions/{id}/shell", "Socket only: where to get a terminal", talk::shell)
        .add("POST /v1/reload", "Socket only: read the config again", operator::reload)
        .add("POST /v1/prune", "Socket only: delete old records", operator::prune)
        .add("GET /v1/web", "Socket only: the dashboard's address and token", operator::web::<false>)
        .add("POST /v1/web", "Socket only: replace the token", operator::web::<true>)
}

fn webhooks(table: Table) -> Table {
    table.add("POST /hooks/{profile}", "TCP only: a forge's signed delivery", hooks::deliver)
}

fn description() -> Value {
    webhooks(local(common(Table::new()))).description()
}

fn with_description(table: Table) -> Router<Api> {
    let unknown = "there is no such path here; /v1/openapi.json lists them";
    let wrong_method = "the path takes another method; /v1/openapi.json lists them";
    table
        .router
        .route("/v1/openapi.json", get(async || Json(description())))
        .method_not_allowed_fallback(async move || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, wrong_method)
        })
        .fallback(async move || ApiError::new(StatusCode::NOT_FOUND, unknown))
}

pub fn for_socket() -> Router<Api> {
    with_description(local(common(Table::new())))
}

pub fn for_token_holders() -> Router<Api> {
    with_description(common(Table::new()))
}

pub fn for_forges() -> Router<Api> {
    webhooks(Table::new()).router
}
