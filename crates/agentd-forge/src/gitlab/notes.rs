//! Notes: people's comments, and GitLab's own records of what people did.

use std::time::Duration;

use agentd_core::forge::{Comment, Place, Subject, Verdict};
use agentd_core::units::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use crate::error::Result;
use crate::history::{Deed, Event, GHOST};
use crate::http::{Client, Listing, escape, list};

/// GitLab publishes a review note by note. After this long without a new one, it counts as whole.
const QUIET: Duration = Duration::from_secs(1);
const MAX_WAITS: usize = 10;

/// An edit that ticks a box is recorded only as that, whatever else it changes.
const SIGNS_OF_AN_EDIT: [&str; 4] = [
    "changed title from",
    "changed the description",
    "marked the checklist item",
    "marked the task",
];

#[derive(Deserialize)]
pub struct User {
    pub username: String,
}

#[derive(Deserialize)]
pub struct Note {
    id: u64,
    author: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
    system: bool,
    internal: Option<bool>,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
    old_path: Option<String>,
    new_line: Option<u64>,
    old_line: Option<u64>,
}

pub fn login(user: Option<User>) -> String {
    user.map_or_else(|| GHOST.into(), |user| user.username)
}

impl Note {
    pub fn into_edit(self) -> Option<Event> {
        let body = self.body.filter(|_| self.system)?;
        let by = self.author.map(|user| user.username);
        let is_edit = SIGNS_OF_AN_EDIT.iter().any(|sign| body.contains(sign));
        is_edit.then_some(Event { at: self.created_at, by, deed: Deed::Edit })
    }

    /// An internal note is left out, since the agent might repeat it where everyone reads.
    fn into_comment(self) -> Option<Comment> {
        let body = self.body.unwrap_or_default();
        let (text, verdict) = match (self.system, body.as_str()) {
            (false, _) if self.internal != Some(true) => (body, None),
            (true, "approved this merge request") => (String::new(), Some(Verdict::Approved)),
            (true, "requested changes") => (String::new(), Some(Verdict::ChangesRequested)),
            _ => return None,
        };
        let place = self.position.and_then(|it| {
            Some(Place { path: it.new_path.or(it.old_path)?, line: it.new_line.or(it.old_line) })
        });

        let (id, author) = (self.id.to_string(), login(self.author));
        Some(Comment { id, author, text, at: self.created_at, verdict, place })
    }
}

pub async fn read(client: &Client, subject: Subject) -> Result<Listing<Note>> {
    list(client, client.repo(&format!("{}?order_by=created_at&sort=asc", path(subject)))).await
}

pub async fn comments(client: &Client, subject: Subject) -> Result<Vec<Comment>> {
    let mut notes = read(client, subject).await?;
    for _ in 0..MAX_WAITS {
        let is_fresh =
            |it: &Note| it.position.is_some() && notes.listed_at.since(it.created_at) < QUIET;
        if !notes.items.iter().any(is_fresh) {
            break;
        }

        tokio::time::sleep(QUIET).await;
        let before = notes.items.len();
        notes = read(client, subject).await?;
        if notes.items.len() == before {
            break;
        }
    }
    Ok(notes.items.into_iter().filter_map(Note::into_comment).collect())
}

pub async fn add(client: &Client, subject: Subject, text: &str) -> Result<String> {
    let url = client.repo(&path(subject));
    let added: Note = client.write(Method::POST, url, json!({ "body": text })).await?;
    Ok(added.id.to_string())
}

pub async fn edit(client: &Client, subject: Subject, id: &str, text: &str) -> Result<bool> {
    let url = client.repo(&format!("{}/{}", path(subject), escape(id)));
    let reply = client.send(Method::PUT, url, json!({ "body": text })).await?;
    Ok(client.accept_optional::<Note>(&reply).await?.is_some())
}

fn path(subject: Subject) -> String {
    match subject {
        Subject::Issue(number) => format!("issues/{number}/notes"),
        Subject::Pull(number) => format!("merge_requests/{number}/notes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(system: bool, internal: bool, body: &str) -> Note {
        let note = json!({
            "id": 1, "author": null, "body": body, "created_at": "2030-01-01T01:00:00.123+01:00",
            "system": system, "internal": internal,
        });
        Note::deserialize(note).unwrap()
    }

    #[test]
    fn only_gitlabs_own_note_is_a_verdict_or_an_edit() {
        let verdict = |system| {
            note(system, false, "approved this merge request").into_comment().unwrap().verdict
        };
        assert_eq!((verdict(true), verdict(false)), (Some(Verdict::Approved), None));

        assert!(note(true, false, "<p>changed title from <code>a</code>").into_edit().is_some());
        assert!(
            note(true, false, "marked the checklist item **a** as completed").into_edit().is_some()
        );
        assert!(note(true, false, "mentioned in issue #2").into_edit().is_none());
        assert!(note(false, false, "changed the description").into_edit().is_none());
    }

    #[test]
    fn records_and_internal_notes_are_no_comments() {
        assert_eq!(note(true, false, "added 1 commit").into_comment(), None);
        assert_eq!(note(false, true, "Between us").into_comment(), None);
        assert_eq!(note(false, false, "Hello").into_comment().unwrap().author, GHOST);
    }
}
