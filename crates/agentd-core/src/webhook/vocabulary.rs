//! GitHub's words for what the other forges say, so that one config fits all. Each forge's own
//! words match as well.

use serde_json::Value;

use super::labels::LabelChange;
use super::payload::texts;

const EVENTS: [(&str, &str); 7] = [
    // GitLab
    ("issue", "issues"),
    ("merge_request", "pull_request"),
    ("note", "issue_comment"),
    ("tag_push", "push"),
    // Gitea
    ("pull_request_approved", "pull_request_review"),
    ("pull_request_comment", "pull_request_review"),
    ("pull_request_rejected", "pull_request_review"),
];

const ACTIONS: [(&str, &str); 7] = [
    // GitLab
    ("open", "opened"),
    ("close", "closed"),
    ("merge", "closed"),
    ("reopen", "reopened"),
    ("create", "created"),
    // Gitea
    ("reviewed", "submitted"),
    ("synchronized", "synchronize"),
];

/// The fields of an issue or a pull request that GitLab names otherwise.
const GITLAB_FIELDS: [(&str, &str); 5] = [
    ("number", "iid"),
    ("body", "description"),
    ("html_url", "url"),
    ("head.ref", "source_branch"),
    ("base.ref", "target_branch"),
];

fn translate<'a>(table: &[(&str, &'a str)], word: &str) -> Option<&'a str> {
    table.iter().find(|(from, _)| *from == word).map(|(_, to)| *to)
}

/// Every name that the event goes by.
pub fn events<'a>(event: &'a str, payload: &Value) -> Vec<&'a str> {
    let mut events = vec![event];
    // GitLab also has notes on commits and snippets.
    let is_other_note =
        event == "note" && !payload["issue"].is_object() && !payload["merge_request"].is_object();
    if !is_other_note {
        events.extend(translate(&EVENTS, event));
    }
    events
}

/// Every name that the action goes by. One update on GitLab may be several of GitHub's.
pub fn actions<'a>(
    event: &str,
    payload: &'a Value,
    label_change: Option<&LabelChange>,
) -> Vec<&'a str> {
    let own = texts(payload, &["/action", "/object_attributes/action"]);
    let mut actions = own.clone();
    actions.extend(own.iter().filter_map(|action| translate(&ACTIONS, action)));

    if own.contains(&"update") {
        let has_changed = |field: &str| payload["changes"][field].is_object();
        if event == "note" || has_changed("title") || has_changed("description") {
            actions.push("edited");
        }
        if payload["object_attributes"]["oldrev"].is_string() {
            actions.push("synchronize");
        }
    }
    if let Some(change) = label_change {
        actions.extend(change.actions());
    }

    actions.dedup();
    actions
}

/// The field at `path`, which is keys with dots between them.
pub fn field<'a>(event: &str, payload: &'a Value, path: &str) -> Option<&'a Value> {
    let find = |path: &str| payload.pointer(&format!("/{}", path.replace('.', "/")));
    find(path).or_else(|| find(&path_on_gitlab(event, payload, path)?))
}

fn path_on_gitlab(event: &str, payload: &Value, path: &str) -> Option<String> {
    let (subject, field) = path.split_once('.')?;
    let parent = match (event, subject) {
        ("issue", "issue") | ("merge_request", "pull_request") | ("note", "comment") => {
            "object_attributes"
        }
        ("note", "issue") if payload["issue"].is_object() => "issue",
        // To GitHub, a pull request is an issue when it is commented on.
        ("note", "issue" | "pull_request") => "merge_request",
        _ => return None,
    };
    Some(format!("{parent}.{}", translate(&GITLAB_FIELDS, field).unwrap_or(field)))
}
