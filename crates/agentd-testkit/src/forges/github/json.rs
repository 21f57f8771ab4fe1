//! What several of GitHub's answers have in common.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::forges::scripted::{Answer, Call, Item, World, user_id};

pub fn user(login: &str) -> Value {
    json!({ "id": user_id(login), "login": login, "type": "User" })
}

pub fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn repository(world: &World) -> Value {
    let (owner, name) = world.path.split_once('/').unwrap();
    json!({
        "id": 1,
        "name": name,
        "full_name": world.path,
        "owner": user(owner),
        "private": true,
        "default_branch": "main",
        "has_issues": true,
    })
}

/// The fields that an issue and a pull request share.
pub fn item(world: &World, item: &Item) -> Value {
    let labels: Value = item.labels.iter().map(|name| json!({ "name": name })).collect();
    json!({
        "id": item.id,
        "number": item.number(),
        "html_url": world.page_of(item),
        "user": user(&item.author),
        "title": item.title,
        "body": (!item.text.is_empty()).then_some(&item.text),
        "state": state(item),
        "labels": labels,
        "created_at": time(item.created_at),
        "updated_at": time(item.updated_at),
        "closed_at": item.closed_at.map(time),
    })
}

pub fn state(item: &Item) -> &'static str {
    if item.is_open() { "open" } else { "closed" }
}

/// `error` is what GitHub says of the one field that is wrong.
pub fn invalid(error: Value) -> Answer {
    Answer::new(422, json!({ "message": "Validation Failed", "errors": [error] }))
}

pub fn invalid_because(message: &str) -> Answer {
    invalid(json!({ "code": "custom", "message": message }))
}

pub fn refuse_long_body(call: &Call) -> Option<Answer> {
    (call.text("body").chars().count() > 65_536).then(|| invalid_because("body is too long"))
}
