//! Connections that wait for the operator.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentd_core::names::SessionId;
use agentd_core::network::{NetworkEvent, Target};
use agentd_core::units::Timestamp;
use agentd_protocol::api::{Approval, ApprovalSubject};
use tokio::sync::watch;

use crate::session::SessionGateway;

/// More questions of one session are refused at once.
const MOST_WAITING: usize = 20;

/// The answer, with the uid that gave it.
type Answer = watch::Sender<Option<(bool, u32)>>;

pub struct Approvals {
    waiting: Mutex<BTreeMap<u64, (Approval, Answer)>>,
    last_number: Arc<tokio::sync::Mutex<u64>>,
    /// Questions are posted one at a time, so that none is asked twice.
    posting: tokio::sync::Mutex<()>,
    /// A number must not mean another question after a restart.
    counter: PathBuf,
}

impl Approvals {
    pub(crate) fn open(state_dir: &Path) -> Self {
        let counter = state_dir.join("last-approval");
        let last_number = fs::read_to_string(&counter)
            .ok()
            .and_then(|text| text.parse::<u64>().ok())
            .unwrap_or(0);
        Self {
            waiting: Mutex::default(),
            last_number: Arc::new(last_number.into()),
            posting: Default::default(),
            counter,
        }
    }

    /// Every kind of approval draws from the same numbers.
    pub async fn next_number(&self) -> u64 {
        let mut number = Arc::clone(&self.last_number).lock_owned().await;
        let counter = self.counter.clone();
        agentd_host::blocking(move || {
            *number += 1;
            let text = number.to_string();
            let _ = agentd_host::file::replace_durably(&counter, 0o600, text.as_bytes());
            *number
        })
        .await
    }

    fn asked_by(&self, id: SessionId) -> Vec<(Approval, Answer)> {
        let waiting = self.waiting.lock().unwrap();
        waiting.values().filter(|(approval, _)| approval.session_id == id).cloned().collect()
    }

    pub fn list(&self) -> Vec<Approval> {
        self.waiting.lock().unwrap().values().map(|(approval, _)| approval.clone()).collect()
    }

    /// `None` if no such question waits.
    pub async fn answer(&self, number: u64, approved: bool, uid: u32) -> Option<Approval> {
        let (approval, answer) = self.waiting.lock().unwrap().get(&number).cloned()?;
        let is_first = answer.send_if_modified(|answer| {
            answer.is_none() && answer.replace((approved, uid)).is_none()
        });
        answer.closed().await;
        is_first.then_some(approval)
    }
}

/// Takes a question off the list, however its task ends.
struct Posted(Arc<SessionGateway>, u64);

impl Drop for Posted {
    fn drop(&mut self) {
        self.0.gateway.approvals.waiting.lock().unwrap().remove(&self.1);
    }
}

impl SessionGateway {
    /// Waits for the operator's leave to reach `target`. The error says why there is none.
    pub(crate) async fn ask(
        self: &Arc<Self>,
        target: &Target,
        patience: Duration,
    ) -> Result<(), String> {
        let mut answer = self
            .post(target, patience)
            .await
            .ok_or("too many other connections wait for the operator")?;
        while answer.changed().await.is_ok() && answer.borrow().is_none() {}
        let answer = *answer.borrow();
        match answer {
            Some((true, _)) => Ok(()),
            Some((false, _)) => Err("the operator denied it".into()),
            None => Err(format!("the operator did not approve it within {} s", patience.as_secs())),
        }
    }

    /// Connections to the same target share one question.
    async fn post(
        self: &Arc<Self>,
        target: &Target,
        patience: Duration,
    ) -> Option<watch::Receiver<Option<(bool, u32)>>> {
        let (approvals, session_id) = (&self.gateway.approvals, self.settings.session_id);
        let _turn = approvals.posting.lock().await;
        let own = approvals.asked_by(session_id);
        let is_same = |subject: &ApprovalSubject| matches!(subject, ApprovalSubject::Connection { target: asked, .. } if asked == target);
        if let Some((_, answer)) = own.iter().find(|(approval, _)| is_same(&approval.subject)) {
            let mut shared = answer.subscribe();
            shared.mark_changed();
            return Some(shared);
        }
        if own.len() >= MOST_WAITING {
            return None;
        }
        let (number, target) = (approvals.next_number().await, target.clone());
        let expires = Timestamp::from(chrono::Utc::now()).plus(patience);
        let (answer, answered) = watch::channel(None);
        let approval = Approval {
            number,
            session_id,
            profile: self.settings.profile.clone(),
            subject: ApprovalSubject::Connection { target: target.clone(), expires },
        };
        approvals.waiting.lock().unwrap().insert(number, (approval, answer));
        self.note(NetworkEvent::ApprovalRequested { number, target: target.clone() });

        // A task of its own, so that the question outlasts a client that gives up and tries again.
        let (posted, mut heard) = (Posted(Arc::clone(self), number), answered.clone());
        self.tasks.spawn(async move {
            let _ = tokio::time::timeout(patience, heard.changed()).await;
            let answer = *heard.borrow();
            let (approved, uid) =
                answer.map_or((false, None), |(approved, uid)| (approved, Some(uid)));
            posted.0.note(NetworkEvent::Approval { number, target, approved, uid });
            drop(posted);
        });
        Some(answered)
    }
}
