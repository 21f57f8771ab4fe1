//! What several of GitLab's answers have in common.

use agentd_core::forge::PullState;
use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::forges::scripted::{Answer, Call, Item, World, user_id};

pub const PROJECT_ID: u64 = 7;

pub fn user(login: &str) -> Value {
    json!({ "id": user_id(login), "username": login, "name": "Someone", "state": "active" })
}

pub fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// The fields that an issue and a merge request share.
pub fn item(world: &World, item: &Item) -> Value {
    let short = format!("{}{}", if item.is_pull() { '!' } else { '#' }, item.number());
    let full = format!("{}{short}", world.path);
    json!({
        "id": item.id,
        "iid": item.number(),
        "project_id": PROJECT_ID,
        "web_url": world.page_of(item),
        "references": { "short": short, "relative": short, "full": full },
        "author": user(&item.author),
        "title": item.title,
        "description": (!item.text.is_empty()).then_some(&item.text),
        "state": state(item),
        "labels": item.labels,
        "user_notes_count": item.comments().count(),
        "created_at": time(item.created_at),
        "updated_at": time(item.updated_at),
        "closed_at": item.closed_at.filter(|_| item.state == PullState::Closed).map(time),
    })
}

/// Applies the filters and the order that the lists of issues and of merge requests share.
pub fn list(
    world: &World,
    call: &Call,
    is_wanted: impl Fn(&Item) -> bool,
    show: fn(&World, &Item) -> Value,
) -> Answer {
    let wanted_state = call.get("state").unwrap_or("all");
    let mut items: Vec<&Item> = world.items.iter().filter(|item| is_wanted(item)).collect();
    items.retain(|item| wanted_state == "all" || wanted_state == state(item));
    items.retain(|item| call.time("updated_after").is_none_or(|time| item.updated_at >= time));
    if call.get("order_by") == Some("updated_at") {
        items.sort_by_key(|item| item.updated_at);
    }
    if call.get("sort") != Some("asc") {
        items.reverse();
    }
    call.page(world, items.into_iter().map(|item| show(world, item)).collect())
}

fn state(item: &Item) -> &'static str {
    match item.state {
        PullState::Open => "opened",
        PullState::Merged => "merged",
        PullState::Closed => "closed",
    }
}
