//! One issue with its history, and what blocks it.

use agentd_core::forge::{Edit, Issue};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::text_edits::{LabelledTexts, Reading};
use super::timeline::{self, Entry};
use crate::common::issues::{Summary, WireIssue};
use crate::error::{Result, empty_if_refused};
use crate::history::since_labelling;
use crate::http::{Client, list_until};

#[derive(Deserialize)]
struct Blocker {
    #[serde(flatten)]
    summary: Summary,
    repository: Option<Repo>,
}

#[derive(Deserialize)]
struct Repo {
    full_name: String,
}

pub async fn read(
    client: &Client,
    texts: &LabelledTexts,
    number: u64,
    label: &str,
) -> Result<Option<Issue>> {
    let url = client.repo(&format!("issues/{number}"));
    let Some(wire) = client.get_optional::<WireIssue>(url).await? else {
        // Gitea says the same when issues are off, or hidden from the token. Then this fails.
        client.get::<Vec<IgnoredAny>>(client.repo("issues?type=issues&limit=1")).await?;
        return Ok(None);
    };
    if wire.summary.is_pull() {
        return Ok(None);
    }
    if !wire.summary.has_label(label) {
        return Ok(Some(wire.into()));
    }

    // The history is read after the issue, so that it has every edit that the issue shows.
    let (updated_at, content_version) = (wire.updated_at, wire.content_version);
    let is_up_to_date = |entries: &[Entry]| entries.iter().any(|it| it.created_at >= updated_at);
    let entries = timeline::read(client, number, is_up_to_date).await?;
    let events = entries.into_iter().filter_map(Entry::into_event).collect();

    let mut issue = Issue::from(wire);
    (issue.labelling, issue.edits) = since_labelling(events, label);
    if let Some(labelling) = &issue.labelling {
        let reading = Reading { number, text: &issue.text, updated_at, content_version };
        if !texts.is_as_labelled(client, &reading, labelling).await {
            issue.edits.push(Edit { by: None });
        }
    }
    Ok(Some(issue))
}

pub async fn blockers(client: &Client, issue: u64) -> Result<Vec<String>> {
    let url = client.repo(&format!("issues/{issue}/dependencies"));
    let all: Vec<Blocker> = empty_if_refused(list_until(client, url, |_| false).await)?;
    let open = all.iter().filter(|blocker| blocker.summary.is_open());
    let reference = |blocker: &Blocker| {
        blocker.summary.reference(client, blocker.repository.as_ref().map(|it| &*it.full_name))
    };
    Ok(open.map(reference).collect())
}
