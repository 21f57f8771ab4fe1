//! Merge requests.

use agentd_core::forge::{PullState, Subject};
use serde_json::{Value, json};

use super::json::{self, PROJECT_ID, time};
use crate::forges::scripted::{Answer, Call, Deed, Item, World};
use crate::forges::site::READER;

pub fn list(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let is_wanted = |item: &Item| {
        item.is_pull()
            && call.get("source_branch").is_none_or(|branch| branch == item.branch)
            && call.get("target_branch").is_none_or(|base| base == item.base)
    };
    Some(json::list(world, call, is_wanted, merge_request))
}

pub fn get(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    Some(Answer::ok(merge_request(world, world.find(Subject::Pull(path[0].parse().ok()?))?)))
}

pub fn open(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let (branch, base) = (call.text("source_branch"), call.text("target_branch"));
    if call.login? == READER {
        return Some(Answer::refusal(403, "403 Forbidden"));
    }
    for (field, name) in [("source_branch", branch), ("target_branch", base)] {
        if world.repository.head_of(name).is_none() {
            return Some(Answer::new(400, json!({ "message": { field: ["does not exist"] } })));
        }
    }
    if let Some(other) = world.open_pull_from(branch).filter(|other| other.base == base) {
        let message = format!(
            "Another open merge request already exists for this source branch: !{}",
            other.number()
        );
        return Some(Answer::new(409, json!({ "message": [message] })));
    }

    let subject = world.open_pull(call.login?, branch, base, call.text("title"));
    world.item(subject).text = world.take_text(call.login?, subject, call.text("description"));
    Some(Answer::new(201, merge_request(world, world.find(subject)?)))
}

/// Reopening one that is merged does nothing, and is no error.
pub fn edit(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    assert_eq!(call.text("state_event"), "reopen", "only reopening is scripted");
    let subject = Subject::Pull(path[0].parse().ok()?);
    if world.find(subject)?.state == PullState::Closed {
        world.apply(call.login?, subject, Deed::Reopen);
    }
    get(world, call, path)
}

fn merge_request(world: &World, item: &Item) -> Value {
    let mut fields = json::item(world, item);
    fields["source_branch"] = item.branch.as_str().into();
    fields["target_branch"] = item.base.as_str().into();
    fields["source_project_id"] = PROJECT_ID.into();
    fields["target_project_id"] = PROJECT_ID.into();
    fields["sha"] = item.head.as_str().into();
    fields["draft"] = item.is_draft.into();
    fields["merged_at"] =
        item.closed_at.filter(|_| item.state == PullState::Merged).map(time).into();
    fields
}
