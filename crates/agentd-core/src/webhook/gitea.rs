//! Gitea says that an issue's labels have changed, but not which. The issue's timeline tells.
//! Where that cannot be read, a label counts as added if the delivery before did not list it.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use super::labels::LabelChange;
use super::{Delivery, Webhook, is_same_name};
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

impl Delivery {
    /// Whether the payload leaves open what was added.
    pub fn is_vague(&self) -> bool {
        self.label_change == Some(LabelChange::Vague)
    }

    /// Empty unless this is Gitea's word that labels have changed.
    pub fn sightings(&self, profile: &ProfileName, webhook: &Webhook) -> Vec<Sighting> {
        // After a clearing, the payload still lists the labels that are gone.
        let listed = match self.payload["action"].as_str() {
            Some("label_cleared") => Vec::new(),
            _ if self.is_vague() => self.listed_labels(),
            _ => return Vec::new(),
        };
        let (repository, number) = self.issue().unwrap_or_default();
        let sight = |label: &String| Sighting {
            label: label.clone(),
            key: hex::encode(Sha256::digest(format!("{profile} {repository} {number} {label}"))),
            is_on_issue: listed.iter().any(|name| is_same_name(name, label)),
        };
        webhook.labels.iter().map(sight).collect()
    }

    /// The end of the issue's timeline. It is asked of the host of `repo`, never of one that the
    /// payload names, because the request carries the profile's token.
    pub fn timeline_url(&self, repo: &RepoUrl) -> Option<Url> {
        let (repository, number) = self.issue()?;
        let updated = *self.texts(&["/issue/updated_at", "/pull_request/updated_at"]).first()?;
        let since =
            Timestamp::from(DateTime::parse_from_rfc3339(updated).ok()?.to_utc()).minus(SLACK);

        let mut url = Url::parse(repo.as_str()).ok()?;
        if !["http", "https"].contains(&url.scheme()) {
            return None;
        }
        url.set_username("").ok()?;
        url.path_segments_mut()
            .ok()?
            .pop_if_empty()
            .pop()
            .pop()
            .extend(["api", "v1", "repos"])
            .extend(repository.split('/'))
            .extend(["issues", &number.to_string(), "timeline"]);
        url.query_pairs_mut()
            .append_pair("since", &since.utc().to_rfc3339_opts(SecondsFormat::Secs, true));
        Some(url)
    }

    /// Takes the change to be the sender's last addition of a wanted label that is still there.
    /// Every delivery that finds the same addition becomes the same run.
    pub fn read_timeline(&mut self, webhook: &Webhook, timeline: &[TimelineEntry]) {
        let sender = self.sender().unwrap_or_default();
        let addition_of = |wanted: &String| {
            let last = timeline.iter().rfind(|entry| {
                entry.label.as_ref().is_some_and(|label| is_same_name(&label.name, wanted))
            })?;
            let is_senders = is_same_name(&last.user.as_ref()?.login, sender);
            (last.body == "1" && is_senders).then(|| (last.id, wanted.clone()))
        };

        let Some((id, label)) = webhook.labels.iter().filter_map(addition_of).max() else {
            return self.take_as_adding(Vec::new());
        };
        let (repository, number) = self.issue().unwrap_or_default();
        self.identity = format!("{repository} {number} timeline {id}").into_bytes();
        self.take_as_adding(vec![label]);
    }

    pub fn take_as_adding(&mut self, added: Vec<String>) {
        self.label_change = Some(LabelChange::Known { added, removes: false });
    }

    /// The repository's name, and the number of the issue or pull request.
    fn issue(&self) -> Option<(&str, u64)> {
        let number = self.field("issue.number").or(self.field("pull_request.number"))?;
        Some((
            self.payload["repository"]["full_name"].as_str().unwrap_or_default(),
            number.as_u64()?,
        ))
    }
}
