//! Makes the pushes that are due, from the host, and keeps those whose remote is away.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::outage::{Obstacle, Outage, PATIENCE, Sighting};
use agentd_core::outcome::Outcome;
use agentd_core::publish::{Delay, Publication, Status};
use agentd_core::repo::RepoUrl;
use agentd_core::summary::Summary;
use agentd_git::{Away, Cache};
use anyhow::Result;
use futures_util::{StreamExt, stream};
use tokio::sync::Notify;

use crate::background::keep_trying;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::credentials;
use crate::logging::session_span;
use crate::notify::Notifier;
use crate::outages::Outages;
use crate::store::delayed_pushes;
use crate::store::ledger::{Entry, Ledger};
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

/// Of the pushes that have waited.
const MOST_AT_ONCE: usize = 4;

pub struct Pusher {
    pub config: CurrentConfig,
    pub state: StateDir,
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub cache: Arc<Cache>,
    pub notifier: Arc<Notifier>,
    pub outages: Arc<Outages>,
    pub delayed: Delayed,
}

/// The pushes that are due, and that nobody is making now.
#[derive(Default)]
pub struct Delayed {
    pushes: Mutex<HashMap<SessionId, (ProfileName, RepoUrl)>>,
    added: Notify,
}

impl Delayed {
    fn add(&self, summary: &Summary) {
        let destination = (summary.profile.clone(), summary.repo_url.clone());
        self.pushes.lock().unwrap().insert(summary.session_id, destination);
        self.added.notify_one();
    }

    /// Says whether the push was here. It is the caller's from then on.
    pub fn take(&self, id: SessionId) -> bool {
        self.pushes.lock().unwrap().remove(&id).is_some()
    }
}

impl Pusher {
    /// Makes the pushes that an earlier daemon has left, and those whose remote comes back.
    pub async fn run(self: Arc<Self>) {
        let mut news = self.outages.news();
        for entry in keep_trying(|| self.ledger.unpublished()).await.unwrap_or_default() {
            if due(&entry).is_some() {
                self.delayed.add(&entry.summary);
            }
        }

        loop {
            let ids: Vec<_> = self.delayed.pushes.lock().unwrap().keys().copied().collect();
            stream::iter(ids).for_each_concurrent(MOST_AT_ONCE, |id| self.resume(id)).await;
            tokio::select! { _ = news.changed() => {}, () = self.delayed.added.notified() => {} }
        }
    }

    async fn resume(&self, id: SessionId) {
        {
            let mut pushes = self.delayed.pushes.lock().unwrap();
            let Some((profile, repo)) = pushes.get(&id) else { return };
            if !self.outages.admits_push(id, profile, repo) {
                return;
            }
            pushes.remove(&id);
        }

        // If the ledger fails, the push stays due there, for the next daemon.
        if let Ok(Some(entry)) = keep_trying(|| self.ledger.get(id)).await {
            let _ = self.push(entry).await;
        }
        self.outages.release_probe(id);
    }

    /// Like [`Self::push`], but it does not try a remote that is known to be away.
    pub async fn push_unless_away(&self, entry: Entry) -> Result<Entry> {
        match (due(&entry), self.outages.of_remote(&entry.summary.repo_url)) {
            (Some(publication), Some(Outage { cause, .. })) => {
                let delay = Some(Delay { since: now(), cause });
                let delayed = Publication { delay, ..publication.clone() };
                self.settle(entry, delayed).await
            }
            _ => self.push(entry).await,
        }
    }

    /// Does nothing unless the entry says that a push is due. Repeating one is harmless.
    pub async fn push(&self, entry: Entry) -> Result<Entry> {
        let Some(publication) = due(&entry).cloned() else { return Ok(entry) };
        let summary = &entry.summary;
        let span = session_span(summary);

        let began = now();
        let (status, delay) = match self.try_push(summary, &publication).await {
            Ok(()) => {
                self.outages.note_success(&Obstacle::Remote(summary.repo_url.clone()), began);
                (Status::Published, None)
            }
            Err(error) if error.is::<Away>() => {
                self.wait_for_remote(summary, publication.delay.as_ref(), format!("{error:#}"))
            }
            Err(error) => (Status::Failed { reason: format!("{error:#}") }, None),
        };

        let branch = &publication.branch;
        if status == Status::Published {
            tracing::info!(parent: &span, event = "publish.pushed", branch, "work published");
        } else if let Status::Failed { reason } = &status {
            tracing::error!(parent: &span, event = "publish.failed", reason, "the push failed");
        }
        self.settle(entry, Publication { status, delay, ..publication }).await
    }

    async fn try_push(
        &self,
        summary: &Summary,
        Publication { commit, branch, .. }: &Publication,
    ) -> Result<()> {
        self.records.verify(summary).await?;
        let config = self.config.get();
        let profile = config.profile(summary.profile.as_str()).map_err(anyhow::Error::msg)?;
        let lease =
            self.cache.lease(&profile.name, credentials::remote(profile, &summary.repo_url)?)?;
        let base = summary.commit.as_ref().and_then(|commit| commit.parse().ok());
        lease.publish(&self.records.of(summary).bundle(), base.as_ref(), commit, branch).await
    }

    /// A push counts its own day too, because a remote may serve fetches and take no push.
    fn wait_for_remote(
        &self,
        summary: &Summary,
        earlier: Option<&Delay>,
        cause: String,
    ) -> (Status, Option<Delay>) {
        let since = earlier.map_or_else(now, |delay| delay.since);
        let obstacle = Obstacle::Remote(summary.repo_url.clone());
        let sighting = Sighting {
            outage: Outage { obstacle, cause: cause.clone(), until: None },
            session_id: summary.session_id,
            profile: summary.profile.clone(),
            seen: now(),
            waiting_since: since,
            is_repeat: earlier.is_some(),
        };

        let may_wait = self.outages.sight(&sighting).outcome == Outcome::Parked;
        if may_wait && now().since(since) < PATIENCE {
            (Status::Pushing, Some(Delay { since, cause }))
        } else {
            (Status::Failed { reason: format!("gave up after a day: {cause}") }, None)
        }
    }

    async fn settle(&self, entry: Entry, publication: Publication) -> Result<Entry> {
        let stored = keep_trying(|| self.store(entry.clone(), publication.clone())).await;
        if publication.delay.is_some() {
            self.delayed.add(&entry.summary);
        }
        stored
    }

    pub async fn store(&self, mut entry: Entry, publication: Publication) -> Result<Entry> {
        delayed_pushes::note(&self.state, entry.summary.session_id, &publication)?;
        entry.publication = Some(publication);
        let notices = self.notifier.about_publication(&entry);
        self.ledger.put_with_notices(vec![entry.clone()], notices).await?;
        self.notifier.wake();
        Ok(entry)
    }
}

fn due(entry: &Entry) -> Option<&Publication> {
    entry.publication.as_ref().filter(|publication| publication.status == Status::Pushing)
}
