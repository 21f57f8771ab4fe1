//! Ends a task for what has happened on its forge. A last session, which never runs, says why.

use std::sync::Arc;

use agentd_core::forge::PullRequest;
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::outcome::Ending;
use agentd_core::sequel;
use agentd_core::summary::Summary;
use agentd_core::task::TaskId;

use super::history::History;
use super::mailbox::own_uid;
use super::stopper::Stopper;
use crate::clock::now;
use crate::queue::Intake;
use crate::refusal::Refusal;
use crate::store::ledger::{Change, Entry};
use crate::store::requests::Request;

pub struct Closer {
    pub intake: Arc<Intake>,
    pub stopper: Arc<Stopper>,
}

impl Closer {
    /// Says whether that last session is sealed. Until then, call it again when the task changes.
    pub async fn close(
        &self,
        task: TaskId,
        ending: &Ending,
        pull_request: Option<&PullRequest>,
    ) -> Result<bool, Refusal> {
        let history = History::read(&self.intake.ledger, task).await?;
        if ending_of(history.latest()) == Some(ending) {
            return Ok(history.has_ended());
        }
        for entry in history.sessions() {
            self.stopper.publisher.withdraw(entry.summary.session_id, own_uid()).await?;
        }
        if is_under_way(history.latest()) {
            return self.stopper.stop(task, own_uid()).await.map(|_| false);
        }
        self.stopper.stop_below(&history.latest().summary, own_uid()).await?;

        let turn = self.intake.turn().await;
        let latest = History::read(&self.intake.ledger, task).await?.latest().clone();
        let closing = |mut summary: Summary| {
            summary.task.wake = None;
            summary.task.pull_request = pull_request.cloned();
            summary.start_timestamp = Some(now());
            Entry::new(Phase::Ended(ending.clone()), summary)
        };
        if latest.hold.is_some() {
            let summary = Summary { queued_timestamp: now(), ..latest.summary };
            self.intake.release(turn, vec![closing(summary)], Change::default()).await?;
        } else if latest.phase == Phase::Sealed {
            let entry = closing(sequel::next(&latest.summary, SessionId::new_v4(), now()));
            let inputs = self.intake.requests.inputs_of(&latest.summary).await?;
            self.intake.enter_one(turn, Request { entry, inputs }, Vec::new()).await?;
        }
        Ok(false)
    }
}

fn is_under_way(latest: &Entry) -> bool {
    latest.phase != Phase::Sealed && latest.hold.is_none()
}

fn ending_of(entry: &Entry) -> Option<&Ending> {
    match &entry.phase {
        Phase::Ended(ending) => Some(ending),
        _ => entry.summary.result.as_ref().map(|result| &result.ending),
    }
}
