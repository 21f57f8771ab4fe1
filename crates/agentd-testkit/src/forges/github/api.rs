//! The routes, each named as GitHub's description names it.

use super::description::Operation;
use super::{checks, graphql, issues, pulls, repository};
use crate::forges::scripted::{Answer, Call, Handler, World, arguments};

/// Below `/repos/{owner}/{repo}`.
const ROUTES: &[(&str, Handler)] = &[
    ("GET ", repository::get),
    ("GET /labels", repository::labels),
    ("GET /git/ref/{ref}", repository::reference),
    ("GET /issues", issues::list),
    ("GET /issues/{issue_number}", issues::get),
    ("GET /issues/{issue_number}/events", issues::events),
    ("GET /issues/{issue_number}/dependencies/blocked_by", issues::blockers),
    ("GET /issues/{issue_number}/comments", issues::comments),
    ("POST /issues/{issue_number}/comments", issues::add_comment),
    ("PATCH /issues/comments/{comment_id}", issues::edit_comment),
    ("GET /pulls", pulls::list),
    ("POST /pulls", pulls::open),
    ("GET /pulls/{pull_number}", pulls::get),
    ("PATCH /pulls/{pull_number}", pulls::edit),
    ("GET /pulls/{pull_number}/reviews", pulls::reviews),
    ("GET /pulls/{pull_number}/comments", pulls::line_comments),
    ("GET /commits/{ref}/check-runs", checks::runs),
    ("GET /commits/{ref}/status", checks::statuses),
    ("GET /actions/jobs/{job_id}/logs", checks::log_address),
];

pub fn answer(world: &mut World, call: &Call) -> Result<Answer, String> {
    let segments = call.segments();
    let words: Vec<&str> = segments.iter().map(String::as_str).collect();
    if !call.headers.contains_key("user-agent") {
        return Err("GitHub refuses a request without a User-Agent".into());
    }

    match words[..] {
        ["storage", job] => Ok(checks::log(world, job)),
        _ if call.login.is_none() => Ok(Answer::refusal(401, "Bad credentials")),
        ["api", "graphql"] => graphql::answer(world, call),
        ["api", "v3", "repos", owner, name, ..] if format!("{owner}/{name}") == world.path => {
            in_repository(world, call, &segments[5..])
        }
        ["api", "v3", "repos", ..] => Ok(not_found()),
        _ => Err("no such route is scripted".into()),
    }
}

fn in_repository(world: &mut World, call: &Call, segments: &[String]) -> Result<Answer, String> {
    let (route, handler, arguments) = ROUTES
        .iter()
        .find_map(|(route, it)| Some((route, it, arguments(route, &call.method, segments)?)))
        .ok_or("no such route is scripted")?;
    let (method, path) = route.split_once(' ').unwrap();
    let operation = Operation::find(method, &format!("/repos/{{owner}}/{{repo}}{path}"))?;

    operation.check_request(call)?;
    let mut answer = handler(world, call, &arguments).unwrap_or_else(not_found);
    operation.complete(&mut answer)?;
    Ok(answer)
}

fn not_found() -> Answer {
    Answer::refusal(404, "Not Found")
}
