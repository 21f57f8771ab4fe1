//! One issue with its history, and what blocks it.

use agentd_core::forge::Issue;
use agentd_core::units::Timestamp;
use serde::Deserialize;

use super::{repository, text_edits};
use crate::common::issues::{Label, Summary, WireIssue};
use crate::common::user::User;
use crate::error::{Result, empty_if_refused};
use crate::history::{Deed, Event, since_labelling};
use crate::http::{Client, list};

#[derive(Deserialize)]
struct WireEvent {
    id: u64,
    event: String,
    actor: Option<User>,
    label: Option<Label>,
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct Blocker {
    #[serde(flatten)]
    summary: Summary,
    repository_url: String,
}

impl WireEvent {
    fn into_event(self) -> Option<Event> {
        let deed = match self.event.as_str() {
            "labeled" | "unlabeled" => Deed::Label {
                event_id: self.id,
                name: self.label?.name,
                is_added: self.event == "labeled",
            },
            "renamed" => Deed::Edit,
            _ => return None,
        };
        Some(Event { at: self.created_at, by: self.actor.map(|user| user.login), deed })
    }
}

pub async fn read(client: &Client, number: u64, label: &str) -> Result<Option<Issue>> {
    let reply = client.fetch(client.repo(&format!("issues/{number}"))).await?;
    let Some(wire) = client.accept_optional::<WireIssue>(&reply).await? else { return Ok(None) };
    if wire.summary.is_pull() || (reply.was_redirected && is_elsewhere(client, &wire).await?) {
        return Ok(None);
    }
    if !wire.summary.has_label(label) {
        return Ok(Some(wire.into()));
    }

    // The history is read after the issue, so that it has every edit that the issue shows.
    let (events, edits) = tokio::try_join!(
        list::<WireEvent>(client, client.repo(&format!("issues/{number}/events"))),
        text_edits::read(client, number),
    )?;
    let mut events: Vec<_> = events.items.into_iter().filter_map(WireEvent::into_event).collect();
    match edits {
        Some(edits) => events.extend(edits),
        // Any change may have been one. It goes first, since the labelling itself is a change.
        None => events.insert(0, Event { at: wire.updated_at, by: None, deed: Deed::Edit }),
    }

    let (labelling, edits) = since_labelling(events, label);
    Ok(Some(Issue { labelling, edits, ..wire.into() }))
}

/// GitHub redirects both when the issue was moved and when the repository was renamed.
async fn is_elsewhere(client: &Client, issue: &WireIssue) -> Result<bool> {
    let ours = repository::settings(client).await?.html_url;
    Ok(!issue.html_url.starts_with(&format!("{ours}/")))
}

pub async fn blockers(client: &Client, issue: u64) -> Result<Vec<String>> {
    let url = client.repo(&format!("issues/{issue}/dependencies/blocked_by"));
    let all: Vec<Blocker> = empty_if_refused(list(client, url).await.map(|it| it.items))?;
    let open = all.iter().filter(|blocker| blocker.summary.is_open());
    let reference = |blocker: &Blocker| {
        let path = blocker.repository_url.split_once("/repos/").map(|(_, path)| path);
        blocker.summary.reference(client, path)
    };
    Ok(open.map(reference).collect())
}
