//! A session's output and news for one client. It reads the record's files, so a slow client
//! holds up nothing and costs no memory.

use std::sync::Arc;

use agentd_audit::OutputView;
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_protocol::api::{FeedQuery, News};
use agentd_protocol::frame::Frame;
use anyhow::{Context, Result};
use axum::extract::FromRef;
use futures_util::Stream;
use tokio::sync::watch;

use crate::http::state::Api;
use crate::live::{Live, LiveSessions, Status, Trouble};
use crate::queue::Queue;
use crate::store::ledger::{Entry, Ledger};
use crate::store::records::Records;
use crate::tasks::TaskViews;

/// What feeds are made from.
#[derive(Clone)]
pub struct Feeds {
    pub records: Arc<Records>,
    ledger: Ledger,
    live: Arc<LiveSessions>,
    views: Arc<TaskViews>,
    queue: Arc<Queue>,
}

impl FromRef<Api> for Feeds {
    fn from_ref(api: &Api) -> Self {
        let Api { records, ledger, live, views, queue, .. } = api.clone();
        Self { records, ledger, live, views, queue }
    }
}

impl Feeds {
    async fn entry(&self, id: SessionId) -> Result<Entry> {
        let gone = "the session has been pruned, or a resume has taken its place";
        self.ledger.get(id).await?.context(gone)
    }

    /// `None` once the session is sealed. One that waits has none until somebody follows it.
    async fn live(&self, id: SessionId) -> Result<Option<Arc<Live>>> {
        if let Some(live) = self.live.get(id) {
            return Ok(Some(live));
        }
        if self.entry(id).await?.phase == Phase::Sealed {
            return Ok(None);
        }

        let live = self.live.get_or_add(id);
        // It may have been sealed just before that.
        if self.entry(id).await?.phase == Phase::Sealed && !self.queue.is_running(id) {
            self.live.remove(id);
            return Ok(None);
        }
        Ok(Some(live))
    }

    /// Why a session has not started, if it has not.
    async fn why_waiting(&self, id: SessionId) -> Result<Option<String>> {
        if self.queue.is_running(id) {
            return Ok(None);
        }
        let entry = self.entry(id).await?;
        if entry.phase != Phase::Queued {
            return Ok(None);
        }
        let task = entry.summary.task_id();
        let waits_for = self.views.session(entry).await?.waits_for;
        Ok(waits_for.map(|it| it.sentence(task)).or_else(|| self.queue.why_waiting(id)))
    }

    async fn sealed_status(&self, id: SessionId, query: &FeedQuery) -> Result<Status> {
        let summary = self.entry(id).await?.summary;
        let mut status = Status { is_sealed: true, ..Status::default() };
        if query.from.is_some()
            && let Some(result) = &summary.result
        {
            let record = self.records.of(&summary);
            let output = OutputView::finished(&record, summary.limits.output, result.output);
            status.output = output.context("cannot read the record's output.log")?;
        }
        Ok(status)
    }
}

struct Feed {
    feeds: Feeds,
    id: SessionId,
    query: FeedQuery,
    status: watch::Receiver<Status>,
    /// The first news, until it is sent.
    why_waiting: Option<String>,
    progress_sent: usize,
    is_finished: bool,
    _open: watch::Receiver<()>,
}

pub async fn open(
    feeds: Feeds,
    id: SessionId,
    mut query: FeedQuery,
) -> Result<impl Stream<Item = Result<Frame<News>>>> {
    let status = match feeds.live(id).await? {
        Some(live) => live.subscribe(),
        None => watch::channel(feeds.sealed_status(id, &query).await?).1,
    };
    let earliest = query.tail.map_or(0, |bytes| status.borrow().output.end().saturating_sub(bytes));
    query.from = query.from.map(|from| from.max(earliest));
    let feed = Feed {
        _open: feeds.live.open_feed(),
        why_waiting: feeds.why_waiting(id).await?,
        feeds,
        id,
        query,
        status,
        progress_sent: 0,
        is_finished: false,
    };
    Ok(futures_util::stream::try_unfold(feed, async |mut feed| {
        Ok(feed.next().await?.map(|frame| (frame, feed)))
    }))
}

impl Feed {
    async fn next(&mut self) -> Result<Option<Frame<News>>> {
        if let Some(why) = self.why_waiting.take() {
            return Ok(Some(Frame::Message(News::Progress(why))));
        }
        while !self.is_finished {
            let status = self.status.borrow_and_update().clone();
            if let Some(progress) = status.progress.get(self.progress_sent) {
                self.progress_sent += 1;
                return Ok(Some(Frame::Message(News::Progress(progress.clone()))));
            }
            if let Some(position) = &mut self.query.from
                && let Some(chunk) = status.output.read(*position)?
            {
                *position = chunk.end();
                return Ok(Some(Frame::Output(chunk)));
            }
            let last = match status.trouble {
                _ if status.is_sealed || !self.query.follow => {
                    let entry = self.feeds.entry(self.id).await?;
                    News::Session(Box::new(self.feeds.views.session(entry).await?))
                }
                Some(Trouble::Sealing(cause)) => News::SealFailed(cause),
                Some(Trouble::Waiting(_)) | None => {
                    self.status.changed().await?;
                    continue;
                }
            };
            self.is_finished = true;
            return Ok(Some(Frame::Message(last)));
        }
        Ok(None)
    }
}
