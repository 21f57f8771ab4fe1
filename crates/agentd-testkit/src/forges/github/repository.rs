//! The repository itself, its labels and its branches.

use serde_json::json;

use super::json;
use crate::forges::scripted::{Answer, Call, World};
use crate::forges::site::{LABELS, MAINTAINER, READER};

pub fn get(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let (is_admin, may_push) = (call.login? == MAINTAINER, call.login? != READER);
    let mut repository = json::repository(world);
    repository["permissions"] =
        json!({ "admin": is_admin, "push": may_push, "triage": may_push, "pull": true });
    Some(Answer::ok(repository).with("x-oauth-scopes", "repo"))
}

pub fn labels(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    Some(call.page(world, LABELS.map(|name| json!({ "name": name })).into()))
}

pub fn reference(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    let commit = world.repository.head_of(path[0].strip_prefix("heads/")?)?;
    let object = json!({ "type": "commit", "sha": commit });
    Some(Answer::ok(json!({ "ref": format!("refs/{}", path[0]), "object": object })))
}
