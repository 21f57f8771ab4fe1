//! Issues, among which pull requests are listed too.

use agentd_core::forge::{Change, Changes, Issue, Subject};
use agentd_core::units::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::user::Author;
use crate::changes::{LAG, cursor_after, in_query, is_open_issue_with, moved_on};
use crate::error::Result;
use crate::history::is_same_label;
use crate::http::{Client, Listing, escape, list};

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

/// What a list is read for.
#[derive(Deserialize)]
pub struct Summary {
    number: u64,
    state: String,
    labels: Option<Vec<Label>>,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct WireIssue {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    author: Author,
    pub html_url: String,
    title: String,
    body: Option<String>,
    pub updated_at: Timestamp,
    /// How often the text was edited. Only newer versions of Gitea say.
    pub content_version: Option<u64>,
}

impl Summary {
    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some()
    }

    pub fn is_open(&self) -> bool {
        self.state != "closed"
    }

    pub fn has_label(&self, label: &str) -> bool {
        is_among(self.labels.as_deref().unwrap_or_default(), label)
    }

    /// Such as `#7`, or `owner/name#7` if `repository` is not ours.
    pub fn reference(&self, client: &Client, repository: Option<&str>) -> String {
        let other = repository.filter(|path| !path.eq_ignore_ascii_case(&client.path));
        format!("{}#{}", other.unwrap_or_default(), self.number)
    }
}

impl From<Summary> for Change {
    fn from(issue: Summary) -> Self {
        let subject = if issue.is_pull() { Subject::Pull } else { Subject::Issue };
        Self {
            subject: subject(issue.number),
            is_open: issue.is_open(),
            labels: issue.labels.into_iter().flatten().map(|label| label.name).collect(),
        }
    }
}

/// Without its history.
impl From<WireIssue> for Issue {
    fn from(issue: WireIssue) -> Self {
        Self {
            number: issue.summary.number,
            url: issue.html_url,
            title: issue.title,
            text: issue.body.unwrap_or_default(),
            author: issue.author.login(),
            is_open: issue.summary.is_open(),
            labelling: None,
            edits: Vec::new(),
        }
    }
}

pub fn is_among(labels: &[Label], label: &str) -> bool {
    labels.iter().any(|it| is_same_label(&it.name, label))
}

pub async fn has_own_label(client: &Client, label: &str) -> Result<bool> {
    Ok(is_among(&list(client, client.repo("labels")).await?.items, label))
}

pub async fn labelled(client: &Client, label: Option<&str>) -> Result<Changes> {
    let Some(label) = label else {
        return Ok(Changes { changed: Vec::new(), cursor: cursor_after(client.now().await?, LAG) });
    };

    // The filter may mind the case, and takes a comma as parting two labels.
    let known: Vec<Label> = list(client, client.repo("labels")).await?.items;
    let label =
        known.iter().map(|it| &*it.name).find(|it| is_same_label(it, label)).unwrap_or(label);
    let filter =
        if label.contains(',') { String::new() } else { format!("&labels={}", escape(label)) };
    let mut found = read(client, &format!("state=open{filter}")).await?;
    found.changed.retain(|change| is_open_issue_with(change, label));
    Ok(found)
}

pub async fn changes(client: &Client, cursor: Timestamp) -> Result<Changes> {
    let found = read(client, &format!("state=all&since={}", in_query(cursor))).await?;
    Ok(moved_on(found.changed, cursor, found.cursor))
}

/// The order is that of creation, so a change moves no issue to a page that has been read.
async fn read(client: &Client, query: &str) -> Result<Changes> {
    let listing: Listing<Summary> = list(client, client.repo(&format!("issues?{query}"))).await?;
    let cursor = cursor_after(listing.listed_at, LAG);
    Ok(Changes { changed: listing.items.into_iter().map(Change::from).collect(), cursor })
}
