//! The project itself, its labels, its branches and their checks.

use agentd_core::forge::CheckState;
use serde_json::json;

use super::json::PROJECT_ID;
use crate::forges::scripted::{Answer, Call, Check, World};
use crate::forges::site::{LABELS, MAINTAINER, READER};

pub fn get(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let level = match call.login? {
        MAINTAINER => 40,
        READER => 20,
        _ => 30,
    };
    Some(Answer::ok(json!({
        "id": PROJECT_ID,
        "path_with_namespace": world.path,
        "default_branch": "main",
        "empty_repo": false,
        "archived": false,
        "issues_enabled": true,
        "merge_requests_enabled": true,
        "issues_access_level": "enabled",
        "merge_requests_access_level": "enabled",
        "permissions": { "project_access": null, "group_access": { "access_level": level } },
    })))
}

pub fn labels(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let search = call.get("search").unwrap_or_default().to_lowercase();
    let names = LABELS.iter().filter(|name| name.contains(&search));
    Some(call.page(world, names.map(|name| json!({ "name": name })).collect()))
}

pub fn branch(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    Some(match world.repository.head_of(&path[0]) {
        Some(commit) => Answer::ok(json!({ "name": path[0], "commit": { "id": commit } })),
        None => Answer::refusal(404, "404 Branch Not Found"),
    })
}

/// Jobs and the statuses of outside services come in one list, and look alike.
pub fn statuses(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let status = |check: &Check| {
        json!({
            "id": check.id,
            "sha": check.commit,
            "name": check.name,
            "status": match check.state {
                CheckState::Pending => "running",
                CheckState::Passed => "success",
                CheckState::Failed => "failed",
            },
            "description": check.log.is_none().then_some(&check.description),
            "target_url": null,
            "allow_failure": false,
            "pipeline_id": 1,
        })
    };
    Some(call.page(world, world.latest_checks(&path[0]).into_iter().map(status).collect()))
}

pub fn log(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    Some(Answer::ok(world.log_of(&path[0])?.into()))
}
