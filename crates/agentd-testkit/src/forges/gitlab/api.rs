//! The routes, and the parameters of each that are scripted.

use serde_json::json;

use super::{issues, merge_requests, notes, project};
use crate::forges::scripted::{Answer, Call, Handler, World, arguments};

const ISSUE_FILTERS: &str = "state scope labels updated_after order_by sort";
const MERGE_REQUEST_FILTERS: &str =
    "state scope source_branch target_branch updated_after order_by sort";

/// Below `/projects/{id}`. GitLab ignores a parameter that it does not know, and so hides a slip.
const ROUTES: &[(&str, &str, Handler)] = &[
    ("GET ", "", project::get),
    ("GET /labels", "search include_ancestor_groups", project::labels),
    ("GET /repository/branches/{name}", "", project::branch),
    ("GET /repository/commits/{sha}/statuses", "", project::statuses),
    ("GET /jobs/{id}/trace", "", project::log),
    ("GET /issues", ISSUE_FILTERS, issues::list),
    ("GET /issues/{iid}", "", issues::get),
    ("GET /issues/{iid}/resource_label_events", "", issues::label_events),
    ("GET /issues/{iid}/links", "", issues::links),
    ("GET /merge_requests", MERGE_REQUEST_FILTERS, merge_requests::list),
    ("POST /merge_requests", "source_branch target_branch title description", merge_requests::open),
    ("GET /merge_requests/{iid}", "", merge_requests::get),
    ("PUT /merge_requests/{iid}", "state_event", merge_requests::edit),
    ("GET /{kind}/{iid}/notes", "order_by sort", notes::list),
    ("POST /{kind}/{iid}/notes", "body", notes::add),
    ("PUT /{kind}/{iid}/notes/{id}", "body", notes::edit),
];

pub fn answer(world: &mut World, call: &Call) -> Result<Answer, String> {
    let segments = call.segments();
    let words: Vec<&str> = segments.iter().map(String::as_str).collect();

    match words[..] {
        _ if call.login.is_none() => Ok(Answer::refusal(401, "401 Unauthorized")),
        ["api", "v4", "personal_access_tokens", "self"] => {
            Ok(Answer::ok(json!({ "id": 1, "active": true, "scopes": ["api"] })))
        }
        ["api", "v4", "projects", id, ..] if id == world.path => {
            in_project(world, call, &segments[4..])
        }
        ["api", "v4", "projects", ..] => Ok(Answer::refusal(404, "404 Project Not Found")),
        _ => Err("no such route is scripted".into()),
    }
}

fn in_project(world: &mut World, call: &Call, segments: &[String]) -> Result<Answer, String> {
    let ((_, known, handler), arguments) = ROUTES
        .iter()
        .find_map(|route| Some((route, arguments(route.0, &call.method, segments)?)))
        .ok_or("no such route is scripted")?;

    let is_known = |name: &str| known.split(' ').chain(["page", "per_page"]).any(|it| it == name);
    let fields = call.body.as_object().into_iter().flat_map(|body| body.keys());
    if let Some(unknown) = call.query.keys().chain(fields).find(|name| !is_known(name)) {
        return Err(format!("no parameter {unknown} is scripted"));
    }
    Ok(handler(world, call, &arguments).unwrap_or_else(|| Answer::refusal(404, "404 Not found")))
}
