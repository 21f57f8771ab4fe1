//! Stages the session that follows a sealed one by itself.

use std::sync::Arc;

use agentd_core::outcome::Outcome;
use agentd_core::sequel::{self, Sequel};
use agentd_core::summary::Summary;
use agentd_core::talk::{Conversation, Leftovers};
use agentd_core::task::{TaskState, Wait};
use anyhow::Result;

use crate::clock::now;
use crate::config::CurrentConfig;
use crate::live::LiveSessions;
use crate::store::ledger::Entry;
use crate::store::mailboxes::Mailboxes;
use crate::store::records::Records;
use crate::store::requests::{Request, Requests};

pub struct Sequels {
    pub config: CurrentConfig,
    pub records: Arc<Records>,
    pub requests: Arc<Requests>,
    pub mailboxes: Arc<Mailboxes>,
    pub live: Arc<LiveSessions>,
}

pub struct Staged {
    pub entry: Entry,
    /// Whether the operator has yet to hear of the question that it waits with.
    pub is_question_new: bool,
}

impl Sequels {
    /// Call this in the requests' turn. It can be repeated until the entry is in the ledger.
    pub async fn stage(&self, sealed: &Summary) -> Result<Option<Staged>> {
        let config = self.config.get();
        let profile = config.profile(sealed.profile.as_str());
        let verify_attempts = profile.map_or(1, |profile| profile.verify_attempts);

        let leftovers = self.leftovers(sealed);
        let sequel = sequel::after(sealed, verify_attempts, &leftovers, now());
        let Some(sequel) = sequel else { return Ok(None) };

        // A stop that came too late for the session holds for its task.
        let stopped_by = self.live.get(sealed.session_id).and_then(|live| live.stopped_by());
        let Sequel { summary, hold, not_before } = sequel;
        let hold = if stopped_by.is_some() { None } else { hold };
        let entry = Entry { hold, not_before, ..Entry::queued(summary) };

        let inputs = self.requests.inputs_of(sealed).await?;
        let entry = self.requests.stage(vec![Request { entry, inputs }]).await?.remove(0);
        if let Some(uid) = stopped_by {
            self.requests.note_stop(entry.summary.session_id, uid);
            self.live.get_or_add(entry.summary.session_id).request_stop(uid);
        }
        Ok(Some(Staged { entry, is_question_new: !leftovers.is_question_told }))
    }

    /// Unless the task is done, its next session gets the messages that `sealed` has not read.
    pub fn keep_unread(&self, sealed: &Summary) -> Result<()> {
        let outcome = sealed.result.as_ref().map(|result| result.ending.outcome);
        if outcome.map(TaskState::after) == Some(TaskState::Done) {
            return Ok(());
        }
        match self.leftovers(sealed).unread {
            unread if unread.is_empty() => Ok(()),
            unread => self.mailboxes.add(sealed.task_id(), unread),
        }
    }

    fn leftovers(&self, sealed: &Summary) -> Leftovers {
        Conversation::recall(self.records.of(sealed).logged())
            .leftovers(is_woken_by_messages(sealed))
    }
}

fn is_woken_by_messages(sealed: &Summary) -> bool {
    sealed.result.as_ref().is_some_and(|result| {
        result.ending.outcome == Outcome::Parked && !matches!(result.awaits, Some(Wait::Outage(_)))
    })
}
