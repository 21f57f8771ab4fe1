//! Asks the operator about one session's connections.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::network::{NetworkEvent, Target};
use agentd_core::units::Timestamp;
use agentd_protocol::api::{Approval, ApprovalSubject};

use super::approvals::{Answer, Approvals, PendingAnswer};
use super::refusal::Refusal;
use crate::journal::Journal;
use crate::task_group::TaskGroup;

/// More questions of one session are refused at once.
const MAX_WAITING: usize = 20;

pub struct Approver {
    pub session_id: SessionId,
    pub profile: ProfileName,
    pub approvals: Arc<Approvals>,
    pub journal: Arc<Journal>,
    pub tasks: TaskGroup,
}

impl Approver {
    /// Waits for the operator to approve `target`.
    pub async fn ask(&self, target: &Target, timeout: Duration) -> Result<(), Refusal> {
        let mut pending = self.post(target, timeout).await?;

        match pending.wait_for(Option::is_some).await.as_deref() {
            Ok(Some(Answer { approved: true, .. })) => Ok(()),
            Ok(_) => Err(Refusal::Denied),
            Err(_) => Err(Refusal::Unanswered(timeout)),
        }
    }

    /// Connections to the same target share one question.
    async fn post(&self, target: &Target, timeout: Duration) -> Result<PendingAnswer, Refusal> {
        let _posting = self.approvals.lock_posting().await;
        if let Some(pending) = self.approvals.subscribe(self.session_id, target) {
            return Ok(pending);
        }
        if self.approvals.count_of(self.session_id) >= MAX_WAITING {
            return Err(Refusal::TooManyQuestions);
        }

        let number = self.approvals.next_number().await;
        let expires = Timestamp::from(chrono::Utc::now()).plus(timeout);
        let (question, pending) = self.approvals.post(Approval {
            number,
            session_id: self.session_id,
            profile: self.profile.clone(),
            subject: ApprovalSubject::Connection { target: target.clone(), expires },
        });
        self.journal.record(NetworkEvent::ApprovalRequested { number, target: target.clone() });

        // A task of its own, so that the question outlasts a client that gives up and tries again.
        let journal = self.journal.clone();
        let target = target.clone();
        let mut watched = pending.clone();
        self.tasks.spawn(async move {
            let _ = tokio::time::timeout(timeout, watched.changed()).await;
            let answer = *watched.borrow();

            journal.record(NetworkEvent::Approval {
                number,
                target,
                approved: answer.is_some_and(|answer| answer.approved),
                uid: answer.map(|answer| answer.uid),
            });
            drop(question);
        });
        Ok(pending)
    }
}
