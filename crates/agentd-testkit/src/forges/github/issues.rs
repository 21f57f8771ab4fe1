//! Issues. To GitHub, a pull request is one too.

use agentd_core::forge::{PullState, Subject};
use serde_json::{Value, json};

use super::json::{self, time, user};
use crate::forges::scripted::{Answer, Call, Deed, Entry, Item, World};

pub fn list(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let state = call.get("state").unwrap_or("open");
    let mut items: Vec<&Item> = world.items.iter().collect();
    items.retain(|item| state == "all" || state == json::state(item));
    items.retain(|item| call.get("labels").is_none_or(|names| item.has_labels(names)));
    items.retain(|item| call.time("since").is_none_or(|since| item.updated_at >= since));
    if call.get("sort") == Some("updated") {
        items.sort_by_key(|item| item.updated_at);
    }
    if call.get("direction") != Some("asc") {
        items.reverse();
    }
    Some(call.page(world, items.into_iter().map(|item| issue(world, item)).collect()))
}

pub fn get(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    Some(match numbered(world, &path[0]) {
        Some(item) => Answer::ok(issue(world, item)),
        None => Answer::refusal(410, "This issue was deleted"),
    })
}

pub fn events(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let events = numbered(world, &path[0])?.history.iter().filter_map(event);
    Some(call.page(world, events.collect()))
}

pub fn blockers(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let numbers = &numbered(world, &path[0])?.blockers;
    let blockers = numbers.iter().filter_map(|number| world.find(Subject::Issue(*number)));
    Some(call.page(world, blockers.map(|item| issue(world, item)).collect()))
}

pub fn comments(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    Some(call.page(world, numbered(world, &path[0])?.comments().map(comment).collect()))
}

pub fn add_comment(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let subject = numbered(world, &path[0])?.subject;
    if let Some(refusal) = json::refuse_long_body(call) {
        return Some(refusal);
    }
    world.comment(call.login?, subject, call.text("body"));
    Some(Answer::new(201, comment(world.item(subject).comments().last()?)))
}

pub fn edit_comment(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let id = path[0].parse().ok()?;
    let is_it = |(entry, _): &(&Entry, &str)| entry.id == id;
    let subject = world.items.iter().find(|item| item.comments().any(|it| is_it(&it)))?.subject;
    world.edit_comment(call.login?, subject, id, call.text("body"));
    Some(Answer::ok(comment(world.item(subject).comments().find(is_it)?)))
}

fn numbered<'a>(world: &'a World, number: &str) -> Option<&'a Item> {
    world.items.iter().find(|item| number.parse() == Ok(item.number()))
}

fn issue(world: &World, item: &Item) -> Value {
    let mut issue = json::item(world, item);
    issue["repository_url"] = format!("{}/api/v3/repos/{}", world.url, world.path).into();
    issue["comments"] = item.comments().count().into();
    if item.is_pull() {
        let merged_at = item.closed_at.filter(|_| item.state == PullState::Merged).map(time);
        issue["pull_request"] = json!({ "html_url": world.page_of(item), "merged_at": merged_at });
    }
    issue
}

fn comment((entry, text): (&Entry, &str)) -> Value {
    json!({
        "id": entry.id,
        "user": user(&entry.by),
        "body": text,
        "created_at": time(entry.at),
        "updated_at": time(entry.at),
    })
}

/// An edit of the text leaves none.
fn event(entry: &Entry) -> Option<Value> {
    let mut event = match &entry.deed {
        Deed::Label(name) => json!({ "event": "labeled", "label": { "name": name } }),
        Deed::Unlabel(name) => json!({ "event": "unlabeled", "label": { "name": name } }),
        Deed::EditTitle { from, to } => {
            json!({ "event": "renamed", "rename": { "from": from, "to": to } })
        }
        _ => return None,
    };
    event["id"] = entry.id.into();
    event["actor"] = user(&entry.by);
    event["created_at"] = time(entry.at).into();
    Some(event)
}
