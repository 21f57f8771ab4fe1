//! Sessions as clients see them.

use std::sync::Arc;

use agentd_core::forge::PullRequest;
use agentd_core::lifecycle::Phase;
use agentd_core::metering::Usage;
use agentd_core::publish::{Delay, Status};
use agentd_core::sequel::Hold;
use agentd_core::summary::Summary;
use agentd_core::task::{Wait, WaitKind};
use agentd_gateway::Gateway;
use agentd_protocol::api::{Session, WaitsFor};

use super::registry::LiveSessions;
use super::slot::SlotState;
use crate::outages::Outages;
use crate::store::ledger::Entry;
use crate::store::records::Records;

pub struct Presenter {
    pub records: Arc<Records>,
    pub live: Arc<LiveSessions>,
    pub gateway: Arc<Gateway>,
    pub outages: Arc<Outages>,
}

impl Presenter {
    pub fn present(&self, entry: Entry) -> Session {
        let waits_for = self.waits_for(&entry);
        let hold = entry.current_hold().cloned();
        let Entry { mut summary, phase, publication, next, .. } = entry;
        let id = summary.session_id;
        summary.task.task_id = Some(summary.task_id());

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

        let mut questions: Vec<_> = status.talk.iter().flat_map(|talk| talk.questions()).collect();
        if let Some((id, question)) = hold.as_ref().and_then(Hold::question) {
            waiting.push(format!("asks: {question}"));
            questions.push((id, question.to_owned()));
        }

        let (question_ids, questions) = questions.into_iter().unzip();
        Session {
            record: self.records.of(&summary).path().into(),
            state: phase.state(),
            so_far: status.gateway.map(|gateway| gateway.activity()),
            questions,
            question_ids,
            stalled: status.is_stalled,
            waiting,
            publication,
            successor: next.as_ref().filter(|next| next.hold.is_none()).map(|next| next.id),
            continues_as: next.filter(|next| !next.is_resume).map(|next| next.id),
            waits_for,
            summary,
        }
    }

    /// What the session's task waits for, unless a later session has taken it on.
    pub fn waits_for(&self, entry: &Entry) -> Option<WaitsFor> {
        match entry.wait() {
            Some(Wait::Review) => {
                let published = entry.publication.as_ref().and_then(|it| it.pull_request.as_ref());
                let pull_request = published.or(entry.summary.task.pull_request.as_ref());
                return Some(describe_review(entry, pull_request));
            }
            Some(wait) => return Some(describe(wait)),
            None => {}
        }

        if entry.phase == Phase::Queued {
            let outage = self.outages.gate().holding((&entry.summary).into())?.clone();
            return Some(describe(&Wait::Outage(outage)));
        }
        if let Some(delay) = entry.push_delay() {
            return Some(describe_delay(delay));
        }

        let live = self.live.get(entry.summary.session_id)?;
        if let Some((_, question)) = live.status().talk?.questions().into_iter().next() {
            return Some(describe(&Wait::Answer { question }));
        }
        let is_resting = *live.slot.state().borrow() == SlotState::Released;
        is_resting.then(|| describe(&Wait::Children { tasks: Vec::new() }))
    }

    pub fn usage(&self, summary: &Summary) -> Usage {
        let so_far = || Some(self.live.get(summary.session_id)?.status().gateway?.activity().usage);
        match &summary.result {
            Some(result) => result.activity.usage.clone(),
            None => so_far().unwrap_or_default(),
        }
    }
}

/// `last` is the session whose work is to be reviewed. A push that needs the operator says so itself.
pub fn describe_review(last: &Entry, pull_request: Option<&PullRequest>) -> WaitsFor {
    if let Some(delay) = last.push_delay() {
        return describe_delay(delay);
    }

    let unpublished = last.publication.as_ref().filter(|it| it.status != Status::Published);
    let (text, needs_operator) = match (unpublished, pull_request) {
        (Some(push), _) => (format!("its push: {}", push.sentence(&last.summary)), false),
        (None, Some(pull)) => (format!("a review of {}", pull.url), true),
        (None, None) => (format!("its push: agentd publish {}", last.summary.short_id()), true),
    };
    WaitsFor { kind: WaitKind::Review, text, until: None, needs_operator }
}

fn describe_delay(delay: &Delay) -> WaitsFor {
    let text = format!("its work is not pushed yet: {}", delay.cause);
    WaitsFor { kind: WaitKind::Remote, text, until: None, needs_operator: false }
}

fn describe(wait: &Wait) -> WaitsFor {
    WaitsFor {
        kind: wait.kind(),
        text: wait.text(),
        until: wait.until(),
        needs_operator: matches!(wait, Wait::Answer { .. }),
    }
}
