//! One issue with its history, and what blocks it.

use agentd_core::forge::{Issue, Subject};
use agentd_core::units::Timestamp;
use serde::Deserialize;

use super::lists::{Label, Summary};
use super::notes::{self, Note, User, login};
use crate::error::{Result, empty_if_refused};
use crate::history::{Deed, Event, since_labelling};
use crate::http::{Client, list};

#[derive(Deserialize)]
struct WireIssue {
    #[serde(flatten)]
    summary: Summary,
    web_url: String,
    title: String,
    description: Option<String>,
    author: Option<User>,
    moved_to_id: Option<u64>,
}

#[derive(Deserialize)]
struct LabelEvent {
    id: u64,
    user: Option<User>,
    /// `None` if it has been deleted.
    label: Option<Label>,
    action: String,
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct Link {
    #[serde(flatten)]
    summary: Summary,
    link_type: Option<String>,
    references: References,
}

#[derive(Deserialize)]
struct References {
    full: String,
}

impl LabelEvent {
    fn into_event(self) -> Option<Event> {
        let is_added = self.action == "add";
        let deed = Deed::Label { event_id: self.id, name: self.label?.name, is_added };
        Some(Event { at: self.created_at, by: self.user.map(|user| user.username), deed })
    }
}

pub async fn read(client: &Client, number: u64, label: &str) -> Result<Option<Issue>> {
    let wire = client.get_optional::<WireIssue>(client.repo(&format!("issues/{number}"))).await?;
    let Some(wire) = wire.filter(|issue| issue.moved_to_id.is_none()) else { return Ok(None) };

    // The history is read after the issue, so that it has every edit that the issue shows.
    let events = match wire.summary.has_label(label) {
        true => history(client, number).await?,
        false => Vec::new(),
    };
    let (labelling, edits) = since_labelling(events, label);
    Ok(Some(Issue {
        number,
        url: wire.web_url,
        title: wire.title,
        text: wire.description.unwrap_or_default(),
        author: login(wire.author),
        is_open: wire.summary.is_open(),
        labelling,
        edits,
    }))
}

async fn history(client: &Client, number: u64) -> Result<Vec<Event>> {
    let (labels, notes) = tokio::try_join!(
        list(client, client.repo(&format!("issues/{number}/resource_label_events"))),
        notes::read(client, Subject::Issue(number)),
    )?;
    let edits = notes.items.into_iter().filter_map(Note::into_edit);
    Ok(labels.items.into_iter().filter_map(LabelEvent::into_event).chain(edits).collect())
}

pub async fn blockers(client: &Client, issue: u64) -> Result<Vec<String>> {
    // This list has no pages.
    let url = client.repo(&format!("issues/{issue}/links"));
    let links: Vec<Link> = empty_if_refused(client.get(url).await)?;

    let blocks =
        |it: &Link| it.link_type.as_deref() == Some("is_blocked_by") && it.summary.is_open();
    let reference = |link: Link| match link.references.full.split_once('#') {
        Some((path, number)) if path.eq_ignore_ascii_case(&client.path) => format!("#{number}"),
        _ => link.references.full,
    };
    Ok(links.into_iter().filter(blocks).map(reference).collect())
}
