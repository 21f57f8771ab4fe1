//! Sessions as clients see them.

use std::sync::Arc;

use agentd_core::publish::Status;
use agentd_gateway::Gateway;
use agentd_protocol::api::Session;

use super::registry::LiveSessions;
use crate::store::ledger::Entry;
use crate::store::records::Records;

pub struct Presenter {
    pub records: Arc<Records>,
    pub live: Arc<LiveSessions>,
    pub gateway: Arc<Gateway>,
}

impl Presenter {
    pub fn present(&self, Entry { mut summary, phase, publication, .. }: Entry) -> Session {
        let id = summary.session_id;
        let mut waiting = Vec::new();
        let mut status = super::status::Status::default();
        // An outcome counts only once it is sealed.
        if summary.seal.is_none() {
            summary.result = None;
            if let Some(live) = self.live.get(id) {
                status = live.status();
                waiting = status.waits(id, &self.gateway.approvals);
            }
        }
        if let Some(publication) = &publication
            && matches!(publication.status, Status::Waiting { .. })
        {
            waiting.push(publication.sentence(&summary));
        }

        let (question_ids, questions) =
            status.talk.iter().flat_map(|talk| talk.questions()).unzip();
        Session {
            record: self.records.of(&summary).path().into(),
            state: phase.state(),
            so_far: status.gateway.map(|gateway| gateway.activity()),
            questions,
            question_ids,
            stalled: status.is_stalled,
            waiting,
            publication,
            successor: None,
            continues_as: summary.result.as_ref().and_then(|result| result.retried_as),
            waits_for: None,
            summary,
        }
    }
}
