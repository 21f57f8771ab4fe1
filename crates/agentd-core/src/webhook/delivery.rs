//! A request from GitHub, Gitea, Forgejo or GitLab, once its signature or token has been checked.

use serde_json::Value;
use url::Url;

use super::gitea::{self, Issue, Sighting, TimelineEntry};
use super::labels::{self, LabelChange};
use super::proof::{self, Headers};
use super::{payload, vocabulary};
use crate::names::{ProfileName, SessionId, derived_id};
use crate::repo::RepoUrl;
use crate::units::Timestamp;

#[derive(Debug)]
pub struct Delivery {
    /// In the forge's own words.
    pub event: String,
    pub payload: Value,
    /// The payload as it was sent.
    pub json: Vec<u8>,
    pub(super) label_change: Option<LabelChange>,
    /// The same for each time that it is delivered.
    identity: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    NotSigned,
    /// The signature is right, but for a time that is not now.
    Stale,
    NotJson,
}

impl Delivery {
    pub fn check<'a>(
        header: impl Headers<'a>,
        body: &[u8],
        secret: &str,
        now: Timestamp,
    ) -> Result<Self, Fault> {
        let form = json_in_form(body);

        // Of a form, GitHub signs the whole and Gitea the JSON inside.
        let is_proven = proof::has_token(&header, secret)
            || proof::signs_body(&header, body, secret)
            || form.as_ref().is_some_and(|json| proof::signs_body(&header, json, secret));
        if !is_proven {
            let signed_time = proof::signed_time(&header, body, secret).ok_or(Fault::NotSigned)?;
            if !proof::is_fresh(signed_time, now) {
                return Err(Fault::Stale);
            }
        }

        let json = form.unwrap_or_else(|| body.to_vec());
        let payload = Value::Object(serde_json::from_slice(&json).or(Err(Fault::NotJson))?);

        let gitea_event = header("x-gitea-event").or(header("x-forgejo-event"));
        let event = gitea_event.or(header("x-github-event")).or(payload["object_kind"].as_str());

        let id = match gitea_event {
            // Gitea gives a replay a new id, so only its payload can tell.
            Some(_) => None,
            None => {
                ["webhook-id", "x-github-delivery", "idempotency-key"].into_iter().find_map(header)
            }
        };
        Ok(Self {
            event: event.unwrap_or_default().into(),
            label_change: LabelChange::of(&payload),
            identity: id.map_or(&json[..], str::as_bytes).to_vec(),
            payload,
            json,
        })
    }

    /// The intake starts nothing new for an id that it knows, so a redelivery runs once.
    pub fn session_id(&self, profile: &ProfileName) -> SessionId {
        derived_id(&[format!("{profile} ").as_bytes(), self.identity.as_ref()].concat())
    }

    /// Whether the payload leaves open which label was added, as Gitea's may.
    pub fn is_vague(&self) -> bool {
        self.label_change == Some(LabelChange::Vague)
    }

    /// Empty unless this is Gitea's word that labels have changed.
    pub fn sightings(&self, profile: &ProfileName, wanted: &[String]) -> Vec<Sighting> {
        let listed = if self.payload["action"] == "label_cleared" {
            // The payload still lists the labels that are gone.
            Vec::new()
        } else if self.is_vague() {
            labels::listed(&self.payload)
        } else {
            return Vec::new();
        };

        let issue = self.issue().unwrap_or_default();
        wanted.iter().map(|label| gitea::sighting(profile, &issue, label, &listed)).collect()
    }

    /// The end of the issue's timeline. It is asked of the host of `repo`, never of one that the
    /// payload names, because the request carries the profile's token.
    pub fn timeline_url(&self, repo: &RepoUrl) -> Option<Url> {
        let pointers = ["/issue/updated_at", "/pull_request/updated_at"];
        let updated = payload::first_text(&self.payload, &pointers)?;
        gitea::timeline_url(repo, &self.issue()?, updated)
    }

    /// Takes the change to be the sender's last addition of a wanted label that is still there.
    /// Every delivery that finds the same addition becomes the same run.
    pub fn read_timeline(&mut self, wanted: &[String], timeline: &[TimelineEntry]) {
        let sender = payload::sender(&self.payload).unwrap_or_default();
        let additions = wanted.iter().filter_map(|label| gitea::addition(timeline, label, sender));
        let Some(last) = additions.max() else {
            self.take_as_adding(Vec::new());
            return;
        };

        let Issue { repository, number } = self.issue().unwrap_or_default();
        self.identity = format!("{repository} {number} timeline {}", last.entry_id).into_bytes();
        self.take_as_adding(vec![last.label.to_owned()]);
    }

    pub fn take_as_adding(&mut self, added: Vec<String>) {
        self.label_change = Some(LabelChange::adding(added));
    }

    pub(super) fn events(&self) -> Vec<&str> {
        vocabulary::events(&self.event, &self.payload)
    }

    pub(super) fn actions(&self) -> Vec<&str> {
        vocabulary::actions(&self.event, &self.payload, self.label_change.as_ref())
    }

    pub(super) fn field(&self, path: &str) -> Option<&Value> {
        vocabulary::field(&self.event, &self.payload, path)
    }

    /// A change of labels counts only for those that it adds, or each would start the work again.
    pub(super) fn labels_that_count(&self) -> Vec<String> {
        match &self.label_change {
            Some(LabelChange::Known { added, .. }) => added.clone(),
            Some(LabelChange::Vague) => Vec::new(),
            None => labels::listed(&self.payload),
        }
    }

    /// Such labels sort what is over. A merged pull request's may ask for more, such as a backport.
    pub(super) fn relabels_what_is_closed(&self) -> bool {
        self.label_change.is_some()
            && labels::is_closed_unmerged(&self.payload)
            && !self.actions().contains(&"closed")
    }

    fn issue(&self) -> Option<Issue<'_>> {
        let number = self.field("issue.number").or(self.field("pull_request.number"))?;
        let repository = self.payload["repository"]["full_name"].as_str().unwrap_or_default();
        Some(Issue { repository, number: number.as_u64()? })
    }
}

fn json_in_form(body: &[u8]) -> Option<Vec<u8>> {
    if body.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let (_, json) = url::form_urlencoded::parse(body).find(|(name, _)| name == "payload")?;
    Some(json.into_owned().into_bytes())
}
