//! The one thing that only GraphQL tells: who has edited an issue's text.

use agentd_core::forge::Subject;
use serde_json::{Value, json};

use super::json::time;
use crate::forges::scripted::{Answer, Call, Deed, World};

pub fn answer(world: &World, call: &Call) -> Result<Answer, String> {
    if call.method != "POST" || !call.text("query").contains("userContentEdits") {
        return Err("only the query for an issue's edits is scripted".into());
    }
    let number = call.body["variables"]["number"].as_u64().ok_or("it names no issue")?;
    let Some(issue) = world.find(Subject::Issue(number)) else {
        let errors = json!([{ "type": "NOT_FOUND", "message": "There is no such issue" }]);
        let data = json!({ "repository": { "issue": null } });
        return Ok(Answer::ok(json!({ "data": data, "errors": errors })));
    };

    // Newest first. The first edit also puts the original into the list.
    let edits = issue.history.iter().rev().filter(|entry| entry.deed == Deed::EditText);
    let mut edits: Vec<_> = edits.map(|entry| (&entry.by, entry.at)).collect();
    if !edits.is_empty() {
        edits.push((&issue.author, issue.created_at));
    }
    let node = |(by, at)| json!({ "editedAt": time(at), "editor": { "login": by } });
    let nodes: Vec<Value> = edits.into_iter().map(node).collect();

    let issue = json!({
        "lastEditedAt": nodes.first().map(|newest| &newest["editedAt"]),
        "userContentEdits": { "totalCount": nodes.len(), "nodes": nodes },
    });
    Ok(Answer::ok(json!({ "data": { "repository": { "issue": issue } } })))
}
