//! Sessions as clients see them.

use agentd_core::names::SessionId;
use agentd_core::publish::Status;
use agentd_protocol::api::{Approval, Session};

use super::{Daemon, session};
use crate::store::ledger::Entry;

impl Daemon {
    /// An outcome counts only once it is sealed.
    pub(super) fn present(&self, Entry { mut summary, phase, publication, .. }: Entry) -> Session {
        summary.result.take_if(|_| summary.seal.is_none());
        let live = summary.result.is_none().then(|| self.board.live(summary.session_id)).flatten();
        let status = live.as_ref().map(|live| live.status.borrow().clone()).unwrap_or_default();
        let push = publication
            .iter()
            .filter(|publication| matches!(publication.status, Status::Waiting { .. }));
        let mut waiting: Vec<String> =
            push.map(|publication| publication.sentence(&summary)).collect();
        waiting.extend(live.iter().flat_map(|_| self.waits_of(summary.session_id, &status)));
        let (question_ids, questions) =
            status.talk.iter().flat_map(|talk| talk.questions()).unzip();
        Session {
            record: self.record_of(&summary).path().into(),
            state: phase.state(),
            so_far: status.passage.map(|passage| passage.activity()),
            questions,
            question_ids,
            stalled: status.is_stalled,
            waiting,
            publication,
            summary,
        }
    }

    pub(super) async fn approvals(&self) -> anyhow::Result<Vec<Approval>> {
        let mut approvals =
            [self.gateway.approvals.list(), self.pushes_to_approve().await?].concat();
        approvals.sort_by_key(|approval| approval.number);
        Ok(approvals)
    }

    /// What a running session needs a person for.
    pub(super) fn waits_of(&self, id: SessionId, status: &session::Status) -> Vec<String> {
        let questions = status
            .talk
            .iter()
            .flat_map(|talk| talk.questions())
            .map(|(_, question)| format!("asks: {question}"));
        let connections =
            self.gateway.approvals.list().into_iter().filter(|approval| approval.session_id == id);
        questions
            .chain(connections.map(|Approval { number, subject, .. }| {
                format!("wants to {subject}: agentd approve {number}")
            }))
            .collect()
    }
}
