//! Which labels there are, which issues have ours, and what has changed.

use std::time::Duration;

use agentd_core::forge::{Change, Changes, Subject};
use agentd_core::units::Timestamp;
use serde::Deserialize;

use crate::changes::{self, cursor_after, in_query, is_open_issue_with, moved_on};
use crate::error::{Error, Result};
use crate::history::is_same_label;
use crate::http::{Client, Listing, escape, list};

/// A note does not move an `updated_at` that is less than a minute old. So whatever has changed
/// has to stay in the list for that long.
const LAG: Duration = Duration::from_secs(60).saturating_add(changes::LAG);

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

/// An issue or a merge request.
#[derive(Deserialize)]
pub struct Summary {
    iid: u64,
    state: String,
    labels: Option<Vec<String>>,
}

impl Summary {
    pub fn is_open(&self) -> bool {
        !matches!(self.state.as_str(), "closed" | "merged")
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.labels.iter().flatten().any(|name| is_same_label(name, label))
    }

    fn into_change(self, subject: fn(u64) -> Subject) -> Change {
        let is_open = self.is_open();
        Change { subject: subject(self.iid), is_open, labels: self.labels.unwrap_or_default() }
    }
}

pub async fn has_label(client: &Client, label: &str) -> Result<bool> {
    Ok(!spellings(client, label).await?.items.is_empty())
}

pub async fn labelled(client: &Client, label: Option<&str>) -> Result<Changes> {
    let Some(label) = label else {
        return Ok(Changes { changed: Vec::new(), cursor: cursor_after(client.now().await?, LAG) });
    };

    let spellings = spellings(client, label).await?;
    let mut changed = Vec::new();
    for Label { name } in &spellings.items {
        let target = format!("issues?state=opened&labels={}", escape(name));
        changed.extend(read(client, &target, Subject::Issue).await?.changed);
    }
    changed.retain(|change| is_open_issue_with(change, label));
    Ok(Changes { changed, cursor: cursor_after(spellings.listed_at, LAG) })
}

pub async fn changes(client: &Client, cursor: Timestamp) -> Result<Changes> {
    let [issues, pulls] = ["issues", "merge_requests"]
        .map(|path| format!("{path}?state=all&updated_after={}", in_query(cursor)));
    let (issues, pulls) =
        tokio::join!(read(client, &issues, Subject::Issue), read(client, &pulls, Subject::Pull));
    let pulls = pulls?;
    let mut issues = match issues {
        // A project may have its issues turned off.
        Err(Error::Refused(_)) => Changes { changed: Vec::new(), cursor: pulls.cursor },
        issues => issues?,
    };

    issues.changed.extend(pulls.changed);
    Ok(moved_on(issues.changed, cursor, issues.cursor.min(pulls.cursor)))
}

/// GitLab's filter minds the case. The list has the labels of the project's groups too.
async fn spellings(client: &Client, label: &str) -> Result<Listing<Label>> {
    let mut labels: Listing<Label> = list(client, client.repo("labels")).await?;
    labels.items.retain(|it| is_same_label(&it.name, label));
    Ok(labels)
}

/// The order is that of creation, so a change moves nothing to a page that has been read.
async fn read(client: &Client, target: &str, subject: fn(u64) -> Subject) -> Result<Changes> {
    let listing: Listing<Summary> = list(client, client.repo(target)).await?;
    let cursor = cursor_after(listing.listed_at, LAG);
    let changed = listing.items.into_iter().map(|it| it.into_change(subject)).collect();
    Ok(Changes { changed, cursor })
}
