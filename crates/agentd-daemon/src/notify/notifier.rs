//! Makes notices, one for each receiver that wants to hear of a thing.

use std::sync::Arc;

use agentd_core::names::SessionId;
use agentd_core::notice::Occasion;
use agentd_core::publish::Status;
use agentd_core::summary::SessionResult;
use agentd_protocol::notice::Notice;
use anyhow::{Context, Result};
use tokio::sync::watch;

use crate::background::keep_trying;
use crate::config::CurrentConfig;
use crate::live::Presenter;
use crate::store::ledger::{Entry, Ledger, OutboxItem};
use crate::store::records::Records;

pub struct Notifier {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub presenter: Arc<Presenter>,
    /// Changes when the outbox has something new.
    pub news: watch::Sender<()>,
}

impl Notifier {
    /// Call this once notices have been stored.
    pub fn wake(&self) {
        self.news.send_replace(());
    }

    /// Tells of something in a running session, without making that wait.
    pub fn announce(self: &Arc<Self>, id: SessionId, occasion: Occasion, text: String) {
        let notifier = Arc::clone(self);
        tokio::spawn(async move {
            match keep_trying(|| notifier.post(id, occasion, &text)).await {
                Ok(()) => notifier.wake(),
                Err(error) => {
                    let cause = format!("{error:#}");
                    tracing::warn!(event = "notify.failed", cause, "a notice was lost");
                }
            }
        });
    }

    async fn post(&self, id: SessionId, occasion: Occasion, text: &str) -> Result<()> {
        let entry = self.ledger.get(id).await?.context("the session is gone")?;
        self.ledger.put_with_notices(Vec::new(), self.notices(occasion, text, &entry)).await
    }

    /// A failure that will be retried is not the end.
    pub fn about_ending(&self, sealed: &Entry) -> Vec<OutboxItem> {
        let Some(SessionResult { ending, retried_as: None, .. }) = &sealed.summary.result else {
            return Vec::new();
        };
        let mut text = ending.outcome.to_string();
        if let Some(reason) = &ending.reason {
            text += &format!(": {reason}");
        }
        if !ending.outcome.is_failure() {
            return self.notices(Occasion::Success, &text, sealed);
        }
        text += ". The same failure is not reported again today.";
        self.notices(Occasion::Failure, &text, sealed)
    }

    pub fn about_publication(&self, entry: &Entry) -> Vec<OutboxItem> {
        let Some(publication) = &entry.publication else { return Vec::new() };
        let occasion = match publication.status {
            Status::Waiting { .. } => Occasion::Approval,
            Status::Published => Occasion::Published,
            Status::Failed { .. } | Status::Withheld { .. } => Occasion::PublishFailed,
            Status::Pushing | Status::Denied => return Vec::new(),
        };
        self.notices(occasion, &publication.sentence(&entry.summary), entry)
    }

    fn notices(&self, occasion: Occasion, text: &str, entry: &Entry) -> Vec<OutboxItem> {
        let mut items = Vec::new();
        for (place, receiver) in self.config.get().notify.iter().enumerate() {
            if receiver.wants(occasion, &entry.summary) {
                let notice = self.notice(occasion, text, entry);
                items.push(OutboxItem { receiver: receiver.identity(), place, notice });
            }
        }
        items
    }

    fn notice(&self, event: Occasion, text: &str, entry: &Entry) -> Notice {
        let mut seal_digest = None;
        if entry.summary.seal.is_some() {
            seal_digest = self.records.of(&entry.summary).seal_digest().ok();
        }
        let session = self.presenter.present(entry.clone());
        Notice { event, text: text.to_owned(), seal_digest, session }
    }
}
