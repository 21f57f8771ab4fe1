//! Makes the pushes that are due, from the host, and keeps those whose remote is away.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::forge::{Opening, PullRequest, PullState};
use agentd_core::names::SessionId;
use agentd_core::outage::{Obstacle, Outage, PATIENCE, Sighting};
use agentd_core::outcome::Outcome;
use agentd_core::publish::{Delay, Publication, Status};
use agentd_core::summary::Summary;
use agentd_git::{Away, Cache, Overtaken};
use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::delayed::Delayed;
use super::opener::Opener;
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

/// Between two tries at a forge that does not say how long it will be away.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Pusher {
    pub config: CurrentConfig,
    pub state: StateDir,
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub cache: Arc<Cache>,
    pub notifier: Arc<Notifier>,
    pub outages: Arc<Outages>,
    pub opener: Opener,
    pub delayed: Delayed,
}

enum Pushed {
    Yes(Option<PullRequest>),
    Withheld(String),
}

impl Pusher {
    /// Makes the pushes that an earlier daemon has left, and those whose remote comes back.
    pub async fn run(self: Arc<Self>) {
        let mut news = self.outages.news();
        for entry in keep_trying(|| self.ledger.unpublished()).await.unwrap_or_default() {
            if due(&entry).is_some() {
                self.delayed.add(&entry.summary, None);
            }
        }

        loop {
            let ids = self.delayed.ids();
            stream::iter(ids).for_each_concurrent(MOST_AT_ONCE, |id| self.resume(id)).await;
            tokio::select! { _ = news.changed() => {}, () = self.delayed.changed() => {} }
        }
    }

    async fn resume(&self, id: SessionId) {
        if !self.delayed.take_if(id, |profile, repo| self.outages.admits_push(id, profile, repo)) {
            return;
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
                self.settle(entry, delayed, None).await
            }
            _ => self.push(entry).await,
        }
    }

    /// Does nothing unless the entry says that a push is due. Repeating one is harmless.
    pub async fn push(&self, entry: Entry) -> Result<Entry> {
        let Some(mut publication) = due(&entry).cloned() else { return Ok(entry) };
        let summary = &entry.summary;
        let span = session_span(summary);

        let began = now();
        let mut pause = None;
        let (status, delay) = match self.try_push(summary, &publication).await {
            Ok(Pushed::Withheld(reason)) => (Status::Withheld { reason }, None),
            Ok(Pushed::Yes(pull_request)) => {
                publication.pull_request = pull_request;
                self.outages.note_success(&Obstacle::Remote(summary.repo_url.clone()), began);
                (Status::Published, None)
            }
            Err(error) if error.is::<Away>() => {
                self.wait_for_remote(summary, publication.delay.as_ref(), format!("{error:#}"))
            }
            Err(error) if error.is::<Overtaken>() && summary.task.pull_branch.is_some() => {
                (Status::Overtaken, None)
            }
            Err(error) => match error.downcast_ref() {
                Some(agentd_forge::Error::Away { retry_after, .. }) => {
                    let since = publication.delay.as_ref().map_or(began, |delay| delay.since);
                    let growing = (began.since(since) / 4).min(LONGEST_PAUSE);
                    pause = Some(retry_after.unwrap_or(growing).max(SHORTEST_PAUSE));
                    (Status::Pushing, Some(Delay { since, cause: format!("{error:#}") }))
                }
                _ => (Status::Failed { reason: format!("{error:#}") }, None),
            },
        };

        let branch = &publication.branch;
        if status == Status::Published {
            tracing::info!(parent: &span, event = "publish.pushed", branch, "work published");
        } else if let Status::Failed { reason } = &status {
            tracing::error!(parent: &span, event = "publish.failed", reason, "the push failed");
        }
        self.settle(entry, Publication { status, delay, ..publication }, pause).await
    }

    async fn try_push(
        &self,
        summary: &Summary,
        Publication { commit, branch, .. }: &Publication,
    ) -> Result<Pushed> {
        self.records.verify(summary).await?;
        let config = self.config.get();
        let profile = config.profile(summary.profile.as_str()).map_err(anyhow::Error::msg)?;
        let mut opening = None;
        if summary.task.pull_branch.is_some() {
            opening = Some(self.opener.plan(profile, summary, branch).await?);
        }
        if let Some(Opening::TooLate(ended)) = opening {
            let reason = format!("{} has been {} meanwhile", ended.url, ended.state);
            // The answer to its opening may have been lost. The next look then finds it ended.
            let as_opened = PullRequest { state: PullState::Open, ..ended };
            keep_trying(|| self.opener.link(summary, &as_opened)).await?;
            return Ok(Pushed::Withheld(reason));
        }

        let lease =
            self.cache.lease(&profile.name, credentials::remote(profile, &summary.repo_url)?)?;
        let base = summary.commit.as_ref().and_then(|commit| commit.parse().ok());
        lease.publish(&self.records.of(summary).bundle(), base.as_ref(), commit, branch).await?;

        let pull_request = match opening {
            Some(Opening::Keep(pull_request)) => pull_request,
            Some(Opening::Open { closed }) => {
                self.opener.open(profile, summary, branch, closed).await?
            }
            _ => return Ok(Pushed::Yes(None)),
        };
        keep_trying(|| self.opener.link(summary, &pull_request)).await?;
        Ok(Pushed::Yes(Some(pull_request)))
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

    async fn settle(
        &self,
        entry: Entry,
        publication: Publication,
        pause: Option<Duration>,
    ) -> Result<Entry> {
        let stored = keep_trying(|| self.store(entry.clone(), publication.clone())).await;
        if publication.delay.is_some() {
            self.delayed.add(&entry.summary, pause);
        }
        stored
    }

    pub async fn store(&self, mut entry: Entry, publication: Publication) -> Result<Entry> {
        delayed_pushes::note(&self.state, entry.summary.session_id, &publication)?;
        entry.publication = Some(publication);
        let notices = self.notifier.about_publication(&entry);
        self.ledger.put_with_notices(vec![entry.clone()], notices).await?;
        self.notifier.wake();
        self.notifier.events.note(entry.summary.task_id());
        Ok(entry)
    }
}

fn due(entry: &Entry) -> Option<&Publication> {
    entry.publication.as_ref().filter(|publication| publication.status == Status::Pushing)
}
