//! Issues, their labellings and their links.

use agentd_core::forge::Subject;
use serde_json::json;

use super::json::{self, time, user};
use crate::forges::scripted::{Answer, Call, Deed, Entry, Item, World};

pub fn list(world: &mut World, call: &Call, _: &[String]) -> Option<Answer> {
    let is_wanted =
        |item: &Item| !item.is_pull() && call.get("labels").is_none_or(|it| item.has_labels(it));
    Some(json::list(world, call, is_wanted, json::item))
}

pub fn get(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    Some(Answer::ok(json::item(world, numbered(world, &path[0])?)))
}

pub fn label_events(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let event = |entry: &Entry| {
        let (action, name) = match &entry.deed {
            Deed::Label(name) => ("add", name),
            Deed::Unlabel(name) => ("remove", name),
            _ => return None,
        };
        Some(json!({
            "id": entry.id,
            "user": user(&entry.by),
            "created_at": time(entry.at),
            "resource_type": "Issue",
            "label": { "name": name },
            "action": action,
        }))
    };
    Some(call.page(world, numbered(world, &path[0])?.history.iter().filter_map(event).collect()))
}

/// Those that it blocks are in the list too, which has no pages.
pub fn links(world: &mut World, _: &Call, path: &[String]) -> Option<Answer> {
    let issue = numbered(world, &path[0])?;
    let link = |other: &Item| {
        let mut link = json::item(world, other);
        link["link_type"] = if issue.blockers.contains(&other.number()) {
            "is_blocked_by".into()
        } else {
            other.blockers.contains(&issue.number()).then_some("blocks")?.into()
        };
        Some(link)
    };
    Some(Answer::ok(world.items.iter().filter(|it| !it.is_pull()).filter_map(link).collect()))
}

fn numbered<'a>(world: &'a World, number: &str) -> Option<&'a Item> {
    world.find(Subject::Issue(number.parse().ok()?))
}
