//! Comments, among which GitLab writes notes of its own in the name of whoever has acted.

use agentd_core::forge::{Subject, Verdict};
use serde_json::{Value, json};

use super::json::{time, user};
use crate::forges::scripted::{Answer, Call, Deed, Entry, World};

pub fn list(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let history = &world.find(subject(path)?)?.history;
    let mut all: Vec<Value> = history.iter().flat_map(notes).collect();
    if call.get("sort") != Some("asc") {
        all.reverse();
    }
    Some(call.page(world, all))
}

pub fn add(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let subject = world.find(subject(path)?)?.subject;
    world.comment(call.login?, subject, call.text("body"));
    Some(Answer::new(201, notes(world.item(subject).history.last()?).pop()?))
}

pub fn edit(world: &mut World, call: &Call, path: &[String]) -> Option<Answer> {
    let (subject, id) = (world.find(subject(path)?)?.subject, path[2].parse().ok()?);
    world.edit_comment(call.login?, subject, id, call.text("body")).then_some(())?;
    let entry = world.item(subject).history.iter().find(|entry| entry.id == id)?;
    Some(Answer::ok(notes(entry).pop()?))
}

fn subject(path: &[String]) -> Option<Subject> {
    match path[0].as_str() {
        "issues" => path[1].parse().ok().map(Subject::Issue),
        "merge_requests" => path[1].parse().ok().map(Subject::Pull),
        _ => None,
    }
}

fn notes(entry: &Entry) -> Vec<Value> {
    let note = |id: u64, text: &str, is_system: bool| {
        json!({
            "id": id,
            "type": null,
            "body": text,
            "author": user(&entry.by),
            "created_at": time(entry.at),
            "updated_at": time(entry.at),
            "system": is_system,
            "internal": false,
        })
    };
    let written = |text: &str| note(entry.id, text, false);
    let system = |text: &str| note(entry.id + 1, text, true);

    match &entry.deed {
        Deed::Review { is_draft: true, .. } | Deed::LineComment { is_draft: true, .. } => vec![],
        Deed::Comment(text) => vec![written(text)],
        Deed::Review { verdict, text, .. } => {
            let verdict = verdict.map(|verdict| match verdict {
                Verdict::Approved => system("approved this merge request"),
                Verdict::ChangesRequested => system("requested changes"),
            });
            (!text.is_empty()).then(|| written(text)).into_iter().chain(verdict).collect()
        }
        Deed::LineComment { path, line, text, .. } => {
            let mut note = written(text);
            note["type"] = "DiffNote".into();
            note["position"] = json!({
                "position_type": "text",
                "old_path": path,
                "new_path": path,
                "old_line": null,
                "new_line": line,
            });
            vec![note]
        }
        Deed::EditTitle { from, to } => {
            vec![system(&format!("changed title from **{{-{from}-}}** to **{{+{to}+}}**"))]
        }
        Deed::EditText => vec![system("changed the description")],
        Deed::Block(other) => vec![system(&format!("marked this issue as blocked by #{other}"))],
        Deed::Push => vec![system("added 1 commit")],
        // These are events, and no notes.
        Deed::Label(_) | Deed::Unlabel(_) | Deed::Close | Deed::Reopen | Deed::Merge => vec![],
    }
}
