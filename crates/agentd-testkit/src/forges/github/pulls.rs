//! Pull requests and their reviews.

use agentd_core::forge::{PullState, Subject, Verdict};
use serde_json::{Value, json};

use super::json::{self, invalid, invalid_because, time, user};
use crate::forges::scripted::{Answer, Call, Deed, Entry, Item, World};
use crate::forges::site::MAINTAINER;

pub fn list(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let state = call.get("state").unwrap_or("open");
    // Without its owner, a branch filters nothing.
    let head = call.get("head").filter(|head| head.contains(':'));
    let mut pulls: Vec<&Item> = world.items.iter().filter(|item| item.is_pull()).collect();
    pulls.retain(|pull| state == "all" || state == json::state(pull));
    pulls.retain(|pull| head.is_none_or(|head| head == with_owner(&pull.branch)));
    pulls.retain(|pull| call.get("base").is_none_or(|base| base == pull.base));
    if call.get("direction") != Some("asc") {
        pulls.reverse();
    }
    Some(call.page(world, pulls.into_iter().map(|pull| in_list(world, pull)).collect()))
}

pub fn get(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    Some(Answer::ok(in_full(world, numbered(world, &path[0])?)))
}

pub fn open(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let (branch, base) = (call.text("head").rsplit(':').next()?, call.text("base"));
    if let Some(refusal) = refuse_branches(world, branch, base).or(json::refuse_long_body(call)) {
        return Some(refusal);
    }

    let subject = world.open_pull(call.login?, branch, base, call.text("title"));
    let pull = world.item(subject);
    (pull.text, pull.is_draft) = (call.text("body").into(), call.body["draft"] == true);
    Some(Answer::new(201, in_full(world, world.find(subject)?)))
}

pub fn edit(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    assert_eq!(call.body, json!({ "state": "open" }), "only reopening is scripted");
    let pull = numbered(world, &path[0])?;
    let subject = pull.subject;
    if !pull.is_open() {
        if pull.state == PullState::Merged || world.open_pull_from(&pull.branch).is_some() {
            return Some(invalid_because("state cannot be changed"));
        }
        world.apply(call.login?, subject, Deed::Reopen);
    }
    get(world, call, path)
}

/// A draft shows only to its author.
pub fn reviews(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let review = |entry: &Entry| {
        let Deed::Review { verdict, text, is_draft } = &entry.deed else { return None };
        let mut review = json!({ "id": entry.id, "user": user(&entry.by), "body": text });
        if *is_draft {
            review["state"] = "PENDING".into();
            return (call.login? == entry.by).then_some(review);
        }
        review["submitted_at"] = time(entry.at).into();
        review["state"] = match verdict {
            Some(Verdict::Approved) => "APPROVED".into(),
            Some(Verdict::ChangesRequested) => "CHANGES_REQUESTED".into(),
            None => "COMMENTED".into(),
        };
        Some(review)
    };
    Some(call.page(world, numbered(world, &path[0])?.history.iter().filter_map(review).collect()))
}

pub fn line_comments(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let comment = |entry: &Entry| match &entry.deed {
        Deed::LineComment { is_draft: true, .. } if call.login? != entry.by => None,
        Deed::LineComment { review, path, line, text, .. } => Some(json!({
            "id": entry.id,
            "pull_request_review_id": review,
            "user": user(&entry.by),
            "body": text,
            "path": path,
            "line": line,
            "original_line": line,
            "created_at": time(entry.at),
            "updated_at": time(entry.at),
        })),
        _ => None,
    };
    Some(call.page(world, numbered(world, &path[0])?.history.iter().filter_map(comment).collect()))
}

/// Each of these is a 422.
fn refuse_branches(world: &World, branch: &str, base: &str) -> Option<Answer> {
    for (field, name) in [("base", base), ("head", branch)] {
        if world.repository.head_of(name).is_none() {
            let error = json!({ "resource": "PullRequest", "field": field, "code": "invalid" });
            return Some(invalid(error));
        }
    }
    if world.open_pull_from(branch).is_some_and(|pull| pull.base == base) {
        let head = with_owner(branch);
        return Some(invalid_because(&format!("A pull request already exists for {head}.")));
    }
    let is_empty = world.repository.messages(base, branch).is_empty();
    is_empty.then(|| invalid_because(&format!("No commits between {base} and {branch}")))
}

fn numbered<'a>(world: &'a World, number: &str) -> Option<&'a Item> {
    world.find(Subject::Pull(number.parse().ok()?))
}

fn with_owner(branch: &str) -> String {
    format!("{MAINTAINER}:{branch}")
}

/// Here only `merged_at` tells a merge from a closing.
fn in_list(world: &World, item: &Item) -> Value {
    let side = |branch: &str, commit: &str| {
        let repository = json::repository(world);
        json!({ "label": with_owner(branch), "ref": branch, "sha": commit, "repo": repository })
    };
    let mut pull = json::item(world, item);
    pull["head"] = side(&item.branch, &item.head);
    pull["base"] = side(&item.base, &world.repository.head_of(&item.base).unwrap_or_default());
    pull["draft"] = item.is_draft.into();
    pull["merged_at"] = item.closed_at.filter(|_| item.state == PullState::Merged).map(time).into();
    pull
}

fn in_full(world: &World, item: &Item) -> Value {
    let mut pull = in_list(world, item);
    pull["merged"] = (item.state == PullState::Merged).into();
    pull
}
