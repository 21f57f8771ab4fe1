//! Gitea says that an issue's labels have changed, but not which. The issue's timeline tells.
//! Where that cannot be read, a label counts as added if the delivery before did not list it.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use super::payload::is_same_name;
use crate::names::ProfileName;
use crate::repo::RepoUrl;
use crate::units::Timestamp;

/// How long before the issue's last update the entry of the same change can be dated.
const SLACK: Duration = Duration::from_secs(10);

#[derive(Debug, Deserialize)]
pub struct TimelineEntry {
    id: u64,
    /// `1` if the label was added, and empty if it was removed.
    #[serde(default)]
    body: String,
    user: Option<User>,
    label: Option<Label>,
}

#[derive(Debug, Deserialize)]
struct User {
    login: String,
}

#[derive(Debug, Deserialize)]
struct Label {
    name: String,
}

/// What a delivery shows of one label that the profile wants.
pub struct Sighting {
    pub label: String,
    /// The same for this profile, issue and label, and fit to be a file's name.
    pub key: String,
    pub is_on_issue: bool,
}

/// An issue or a pull request.
#[derive(Default)]
pub(super) struct Issue<'a> {
    pub repository: &'a str,
    pub number: u64,
}

/// An entry of the timeline that adds a label. The later is the greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Addition<'a> {
    pub entry_id: u64,
    pub label: &'a str,
}

pub(super) fn sighting(
    profile: &ProfileName,
    issue: &Issue,
    label: &str,
    listed: &[String],
) -> Sighting {
    let Issue { repository, number } = issue;
    Sighting {
        label: label.to_owned(),
        key: hex::encode(Sha256::digest(format!("{profile} {repository} {number} {label}"))),
        is_on_issue: listed.iter().any(|name| is_same_name(name, label)),
    }
}

/// `updated` is when the issue was last changed.
pub(super) fn timeline_url(repo: &RepoUrl, issue: &Issue, updated: &str) -> Option<Url> {
    let updated = Timestamp::from(DateTime::parse_from_rfc3339(updated).ok()?.to_utc());
    let since = updated.minus(SLACK).utc().to_rfc3339_opts(SecondsFormat::Secs, true);

    let mut url = Url::parse(repo.as_str()).ok()?;
    if !["http", "https"].contains(&url.scheme()) {
        return None;
    }
    url.set_username("").ok()?;
    url.path_segments_mut()
        .ok()?
        // Without the owner and the name, the path is the forge's own.
        .pop_if_empty()
        .pop()
        .pop()
        .extend(["api", "v1", "repos"])
        .extend(issue.repository.split('/'))
        .extend(["issues", &issue.number.to_string(), "timeline"]);
    url.query_pairs_mut().append_pair("since", &since);
    Some(url)
}

/// The last thing that happened to `label`, if that is that `sender` added it.
pub(super) fn addition<'a>(
    timeline: &[TimelineEntry],
    label: &'a str,
    sender: &str,
) -> Option<Addition<'a>> {
    let is_about_label = |entry: &&TimelineEntry| {
        entry.label.as_ref().is_some_and(|own| is_same_name(&own.name, label))
    };
    let last = timeline.iter().rfind(is_about_label)?;

    let is_senders = is_same_name(&last.user.as_ref()?.login, sender);
    if last.body == "1" && is_senders { Some(Addition { entry_id: last.id, label }) } else { None }
}
