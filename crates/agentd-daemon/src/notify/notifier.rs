//! Makes notices, one for each receiver that wants to hear of a thing.

use std::sync::Arc;

use agentd_core::concern::Concern;
use agentd_core::names::SessionId;
use agentd_core::notice::{Occasion, question_notice};
use agentd_core::publish::Status;
use agentd_core::sequel::Hold;
use agentd_core::summary::SessionResult;
use agentd_protocol::notice::Notice;
use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::background::keep_trying;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::live::{Presenter, TaskEvents};
use crate::store::ledger::{Change, Entry, Ledger, OutboxItem};
use crate::store::records::Records;

pub struct Notifier {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub presenter: Arc<Presenter>,
    pub events: Arc<TaskEvents>,
    /// Changes when the outbox has something new.
    pub news: watch::Sender<()>,
}

impl Notifier {
    /// Call this once notices have been stored.
    pub fn wake(&self) {
        self.news.send_replace(());
    }

    /// Tells of something in a running session, without making that wait.
    pub fn announce(
        self: &Arc<Self>,
        id: SessionId,
        occasion: Occasion,
        text: String,
    ) -> JoinHandle<bool> {
        let notifier = Arc::clone(self);
        tokio::spawn(async move { notifier.post_persistently(id, occasion, &text).await })
    }

    /// Says whether the notice has been stored.
    pub(super) async fn post_persistently(
        &self,
        id: SessionId,
        occasion: Occasion,
        text: &str,
    ) -> bool {
        let posted = keep_trying(|| self.post(id, occasion, text)).await;
        match &posted {
            Ok(()) => self.wake(),
            Err(error) => {
                let cause = format!("{error:#}");
                tracing::warn!(event = "notify.failed", cause, "a notice was lost");
            }
        }
        posted.is_ok()
    }

    async fn post(&self, id: SessionId, occasion: Occasion, text: &str) -> Result<()> {
        let entry = self.ledger.get(id).await?.context("the session is gone")?;
        let mut change = Change::default();
        self.add(&mut change, occasion, text, &entry);
        self.ledger.commit(change).await?;
        self.events.note(entry.summary.task_id());
        Ok(())
    }

    /// `is_question_new` unless the operator has heard of the question that the task now waits with.
    pub fn about_ending(&self, sealed: &Entry, is_question_new: bool) -> Change {
        let mut change = Change::default();
        let Some(SessionResult { ending, .. }) = &sealed.summary.result else { return change };

        let hold = sealed.next.as_ref().and_then(|next| next.hold.as_ref());
        if is_question_new && let Some((_, question)) = hold.and_then(Hold::question) {
            let text = question_notice(sealed.summary.task_id(), question);
            self.add(&mut change, Occasion::Question, &text, sealed);
        }

        let mut text = ending.outcome.to_string();
        if let Some(reason) = &ending.reason {
            text += &format!(": {reason}");
        }
        if !ending.outcome.is_failure() {
            self.add(&mut change, Occasion::Success, &text, sealed);
        } else if sealed.next.is_none() {
            // A failure that another attempt follows is not the end.
            text += ". The same failure is not reported again today.";
            self.add(&mut change, Occasion::Failure, &text, sealed);
        }
        change
    }

    /// What a child's parent may deal with does not reach the operator yet.
    fn add(&self, change: &mut Change, occasion: Occasion, text: &str, entry: &Entry) {
        match Concern::of(&entry.summary, occasion, text, now()) {
            Some(concern) => change.concerns.push(concern),
            None => change.notices.extend(self.notices(occasion, text, entry)),
        }
    }

    pub fn about_publication(&self, entry: &Entry) -> Vec<OutboxItem> {
        let Some(publication) = &entry.publication else { return Vec::new() };
        let occasion = match publication.status {
            Status::Waiting { .. } => Occasion::Approval,
            Status::Published => Occasion::Published,
            Status::Failed { .. } | Status::Withheld { .. } => Occasion::PublishFailed,
            Status::Pushing | Status::Denied | Status::Overtaken => return Vec::new(),
        };
        self.notices(occasion, &publication.sentence(&entry.summary), entry)
    }

    pub fn notices(&self, occasion: Occasion, text: &str, entry: &Entry) -> Vec<OutboxItem> {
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
