//! Finds out which label a delivery of Gitea's has added.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use agentd_config::Profile;
use agentd_core::names::SessionId;
use agentd_core::webhook::{Delivery, Sighting, TimelineEntry, Webhook};
use agentd_host::{blocking, file};
use anyhow::{Context, Result};

use crate::credentials;

/// Gitea waits five seconds for the answer to its delivery.
const TIMELINE_PATIENCE: Duration = Duration::from_secs(3);

pub async fn clarify(
    memory: &LabelMemory,
    profile: &Profile,
    webhook: &Webhook,
    delivery: &mut Delivery,
) -> Result<()> {
    let sightings = delivery.sightings(&profile.name, &webhook.labels);
    if sightings.is_empty() {
        return Ok(());
    }

    // Also while the timeline can be read, so that the memory is right on the day that it cannot.
    let (memory, id) = (memory.clone(), delivery.session_id(&profile.name));
    let noted = blocking(move || memory.note(sightings, id)).await;
    let first_seen = noted.context("cannot write to the state folder")?;
    if !delivery.is_vague() {
        return Ok(());
    }

    match timeline(profile, delivery).await {
        Ok(timeline) => delivery.read_timeline(&webhook.labels, &timeline),
        Err(error) => {
            tracing::info!(
                event = "webhook.no_timeline", profile = %profile.name,
                cause = format!("{error:#}"), "comparing the labels with the last delivery's"
            );
            delivery.take_as_adding(first_seen);
        }
    }
    Ok(())
}

async fn timeline(profile: &Profile, delivery: &Delivery) -> Result<Vec<TimelineEntry>> {
    let repo = profile.repo.as_ref().context("the profile has no repo")?;
    let url = delivery.timeline_url(repo).context("the profile's repo is no web address")?;

    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
    let mut request = client.get(url).timeout(TIMELINE_PATIENCE);
    if let Some(token) = credentials::remote(profile, repo)?.token {
        request = request.basic_auth(token.user, Some(token.secret.value.expose()));
    }

    // An empty timeline is `null`.
    let entries: Option<_> = request.send().await?.error_for_status()?.json().await?;
    Ok(entries.unwrap_or_default())
}

/// A folder with a file for each wanted label that is on an issue. The file holds the id of the
/// delivery that showed it first, so that a redelivery of that one still counts.
#[derive(Clone)]
pub struct LabelMemory(Arc<Mutex<PathBuf>>);

impl LabelMemory {
    pub fn at(folder: PathBuf) -> Self {
        Self(Arc::new(Mutex::new(folder)))
    }

    /// Returns the labels that `delivery` is the first to show.
    fn note(&self, sightings: Vec<Sighting>, delivery: SessionId) -> io::Result<Vec<String>> {
        let folder = self.0.lock().unwrap();
        fs::create_dir_all(&*folder)?;

        let delivery = delivery.to_string();
        let mut first_seen = Vec::new();
        for Sighting { label, key, is_on_issue } in sightings {
            let path = folder.join(key);
            if !is_on_issue {
                file::optional(fs::remove_file(&path))?;
                continue;
            }
            if !path.exists() {
                file::replace(&path, delivery.as_bytes())?;
            }
            if fs::read(&path)? == delivery.as_bytes() {
                first_seen.push(label);
            }
        }
        Ok(first_seen)
    }
}
