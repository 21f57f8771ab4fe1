//! Check runs with their logs, and the statuses of outside services.

use agentd_core::forge::CheckState;
use serde_json::{Value, json};

use crate::forges::scripted::{Answer, Call, Check, World};

pub fn runs(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let run = |check: &Check| {
        let (status, conclusion) = match check.state {
            CheckState::Pending => ("in_progress", None),
            CheckState::Passed => ("completed", Some("success")),
            CheckState::Failed => ("completed", Some("failure")),
        };
        let page = format!("{}/{}/actions/runs/1/job/{}", world.url, world.path, check.id);
        json!({
            "id": check.id,
            "name": check.name,
            "head_sha": check.commit,
            "status": status,
            "conclusion": conclusion,
            "html_url": page,
            "details_url": page,
            "check_suite": { "id": 1 },
            "app": { "slug": "github-actions" },
        })
    };
    let checks = world.latest_checks(&path[0]).into_iter().filter(|check| check.log.is_some());
    Some(counted_page(world, call, "check_runs", checks.map(run).collect()))
}

pub fn statuses(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let status = |check: &Check| {
        let Check { id, name, description, .. } = check;
        let state = state_name(check.state);
        json!({ "id": id, "context": name, "state": state, "description": description })
    };
    let mut checks = world.latest_checks(&path[0]);
    checks.retain(|check| check.log.is_none());
    let has = |state| checks.iter().any(|check| check.state == state);
    let combined = match () {
        _ if has(CheckState::Failed) => CheckState::Failed,
        // So a commit that nothing checks is pending for ever.
        _ if has(CheckState::Pending) || checks.is_empty() => CheckState::Pending,
        _ => CheckState::Passed,
    };

    let mut answer =
        counted_page(world, call, "statuses", checks.into_iter().map(status).collect());
    answer.body["state"] = state_name(combined).into();
    answer.body["sha"] = path[0].as_str().into();
    Some(answer)
}

pub fn log_address(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    world.log_of(&path[0])?;
    let address = format!("{}/storage/{}?signature=1", world.url, path[0]);
    Some(Answer::new(302, Value::Null).with("location", address))
}

/// Each line begins with its time.
pub fn log(world: &World, job: &str) -> Answer {
    let Some(log) = world.log_of(job) else { return Answer::new(404, Value::Null) };
    let lines = log.lines().map(|line| format!("2020-01-01T00:00:00.0000000Z {line}\n"));
    Answer::ok(lines.collect::<String>().into())
}

fn counted_page(world: &World, call: &Call, field: &str, list: Vec<Value>) -> Answer {
    let count = list.len();
    let page = call.page(world, list);
    Answer { body: json!({ "total_count": count, field: page.body }), ..page }
}

fn state_name(state: CheckState) -> &'static str {
    match state {
        CheckState::Pending => "pending",
        CheckState::Passed => "success",
        CheckState::Failed => "failure",
    }
}
