//! A session's entry in the ledger, and what follows from its seal.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::lifecycle::State;
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::summary::{SessionResult, Summary};
use anyhow::Result;
use async_trait::async_trait;

use super::sequels::{Sequels, Staged};
use crate::disk::Reserves;
use crate::metrics::Metrics;
use crate::notify::Notifier;
use crate::publish::Publisher;
use crate::session::ports::Bookkeeper;
use crate::store::ledger::{Entry, Ledger, Next};
use crate::store::records::Records;
use crate::store::requests::Requests;
use crate::store::state_dir::StateDir;

pub struct LocalBookkeeper {
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub requests: Arc<Requests>,
    pub sequels: Sequels,
    pub state: StateDir,
    pub reserves: Arc<Reserves>,
    pub notifier: Arc<Notifier>,
    pub publisher: Arc<Publisher>,
    pub metrics: Arc<Metrics>,
}

#[async_trait]
impl Bookkeeper for LocalBookkeeper {
    async fn store(&self, entry: &Entry) -> Result<()> {
        self.ledger.put(vec![entry.clone()]).await
    }

    fn unfinished(&self, id: SessionId) -> Option<Entry> {
        self.ledger.unfinished_entry(id)
    }

    async fn conclude(&self, mut sealed: Entry) -> Result<Option<Entry>> {
        let successor = self.store_with_successor(&mut sealed).await?;

        self.discard_folder(sealed.summary.session_id).await;
        if let Some(result) = &sealed.summary.result {
            self.metrics.sealed(&sealed.summary.profile, result.ending.outcome);
            self.log_end(&sealed.summary, &result.ending);
        }
        // If its result cannot be stored, the next daemon pushes again.
        let _ = self.publisher.pusher.push_unless_away(sealed).await;
        self.notifier.wake();
        Ok(successor)
    }

    fn note_duration(&self, state: State, duration: Duration) {
        self.metrics.left(state, duration);
    }
}

impl LocalBookkeeper {
    /// Returns the successor, unless there is none or an earlier try has stored it.
    async fn store_with_successor(&self, sealed: &mut Entry) -> Result<Option<Entry>> {
        sealed.publication = self.publisher.plan(&sealed.summary).await;
        self.sequels.keep_unread(&sealed.summary)?;

        let mut staged = None;
        let mut _turn = None;
        if sealed.summary.result.as_ref().is_some_and(SessionResult::may_go_on) {
            _turn = Some(self.requests.turn.lock().await);
            let stored = self.ledger.get(sealed.summary.session_id).await?;
            sealed.next = stored.and_then(|stored| stored.next);
            if sealed.next.is_none() {
                staged = self.sequels.stage(&sealed.summary).await?;
            }
        }
        if let Some(Staged { entry, .. }) = &staged {
            let id = entry.summary.session_id;
            sealed.next = Some(Next { id, is_resume: false, hold: entry.hold.clone() });
        }

        let is_question_new = staged.as_ref().is_some_and(|staged| staged.is_question_new);
        let successor = staged.map(|staged| staged.entry);
        let mut change = self.notifier.about_ending(sealed, is_question_new);
        change.notices.extend(self.notifier.about_publication(sealed));
        change.entries = [sealed.clone()].into_iter().chain(successor.clone()).collect();
        self.ledger.commit(change).await?;
        Ok(successor)
    }

    async fn discard_folder(&self, id: SessionId) {
        let _ = self.state.discard(&self.state.session(id).0);
        // Its client may start another run at once, and others may be waiting for the room.
        if self.reserves.is_any_disk_low() {
            self.state.empty_trash().await;
        }
    }

    fn log_end(&self, summary: &Summary, Ending { outcome, exit_code, reason }: &Ending) {
        if matches!(outcome, Outcome::InfrastructureFailure | Outcome::Interrupted) {
            tracing::error!(
                event = "runner.session_error",
                reason,
                "session could not run to its end"
            );
        }
        tracing::info!(
            event = "runner.session_teardown",
            record = %self.records.of(summary).path().display(),
            "container removed and record sealed"
        );
        tracing::info!(event = "runner.session_outcome", %outcome, exit_code, reason, "session ended");
    }
}
