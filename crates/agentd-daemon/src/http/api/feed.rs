//! A session's output and news for one client. It reads the record's files, so a slow client
//! holds up nothing and costs no memory.

use std::sync::Arc;

use agentd_audit::OutputView;
use agentd_core::names::SessionId;
use agentd_protocol::api::{FeedQuery, News};
use agentd_protocol::frame::Frame;
use anyhow::{Context, Result};
use axum::extract::FromRef;
use futures_util::Stream;
use tokio::sync::watch;

use crate::http::state::Api;
use crate::live::{LiveSessions, Presenter, Status, Trouble};
use crate::store::ledger::{Entry, Ledger};
use crate::store::records::Records;

/// What feeds are made from.
#[derive(Clone)]
pub struct Feeds {
    pub records: Arc<Records>,
    ledger: Ledger,
    live: Arc<LiveSessions>,
    presenter: Arc<Presenter>,
}

impl FromRef<Api> for Feeds {
    fn from_ref(api: &Api) -> Self {
        let Api { records, ledger, live, presenter, .. } = api.clone();
        Self { records, ledger, live, presenter }
    }
}

impl Feeds {
    async fn entry(&self, id: SessionId) -> Result<Entry> {
        self.ledger.get(id).await?.context("the session has been pruned")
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
    progress_sent: usize,
    is_finished: bool,
    _open: watch::Receiver<()>,
}

pub async fn open(
    feeds: Feeds,
    id: SessionId,
    mut query: FeedQuery,
) -> Result<impl Stream<Item = Result<Frame<News>>>> {
    let status = match feeds.live.get(id) {
        Some(live) => live.subscribe(),
        None => watch::channel(feeds.sealed_status(id, &query).await?).1,
    };
    let earliest = query.tail.map_or(0, |bytes| status.borrow().output.end().saturating_sub(bytes));
    query.from = query.from.map(|from| from.max(earliest));
    let feed = Feed {
        _open: feeds.live.open_feed(),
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
                    News::Session(Box::new(self.feeds.presenter.present(entry)))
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
