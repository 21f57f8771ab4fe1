//! The connections of all sessions that wait for the operator.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use agentd_core::names::SessionId;
use agentd_core::network::Target;
use agentd_protocol::api::{Approval, ApprovalSubject};
use tokio::sync::{Mutex as AsyncMutex, MutexGuard, watch};

#[derive(Clone, Copy)]
pub struct Answer {
    pub approved: bool,
    pub uid: u32,
}

/// Closes without a value if the question is withdrawn.
pub type PendingAnswer = watch::Receiver<Option<Answer>>;

#[derive(Clone)]
struct Question {
    approval: Approval,
    answer: watch::Sender<Option<Answer>>,
}

pub struct Approvals {
    waiting: Mutex<BTreeMap<u64, Question>>,
    last_number: Arc<AsyncMutex<u64>>,
    /// A number must not mean another question after a restart.
    last_number_file: PathBuf,
    posting: AsyncMutex<()>,
}

impl Approvals {
    pub(crate) fn open(state_dir: &Path) -> Self {
        let last_number_file = state_dir.join("last-approval");
        let stored = fs::read_to_string(&last_number_file).unwrap_or_default();
        Self {
            waiting: Mutex::default(),
            last_number: Arc::new(AsyncMutex::new(stored.parse().unwrap_or(0))),
            last_number_file,
            posting: AsyncMutex::default(),
        }
    }

    /// Every kind of approval draws from the same numbers.
    pub async fn next_number(&self) -> u64 {
        let mut number = self.last_number.clone().lock_owned().await;
        let file = self.last_number_file.clone();
        agentd_host::blocking(move || {
            *number += 1;
            let _ = agentd_host::file::replace_durably(&file, 0o600, number.to_string().as_bytes());
            *number
        })
        .await
    }

    pub fn list(&self) -> Vec<Approval> {
        let waiting = self.waiting.lock().unwrap();
        waiting.values().map(|question| question.approval.clone()).collect()
    }

    /// Returns once the answer is in the session's journal. `None` if no such question waits.
    pub async fn answer(&self, number: u64, approved: bool, uid: u32) -> Option<Approval> {
        let question = self.waiting.lock().unwrap().get(&number).cloned()?;
        let is_first = question.answer.send_if_modified(|answer| {
            let is_first = answer.is_none();
            answer.get_or_insert(Answer { approved, uid });
            is_first
        });

        question.answer.closed().await;
        is_first.then_some(question.approval)
    }

    /// Questions are posted one at a time, so that none is asked twice.
    pub(super) async fn lock_posting(&self) -> MutexGuard<'_, ()> {
        self.posting.lock().await
    }

    /// The answer to come, if the session has asked about `target` already.
    pub(super) fn subscribe(&self, session: SessionId, target: &Target) -> Option<PendingAnswer> {
        let is_about_target = |subject: &ApprovalSubject| match subject {
            ApprovalSubject::Connection { target: asked, .. } => asked == target,
            _ => false,
        };

        let waiting = self.waiting.lock().unwrap();
        let question = waiting.values().find(|Question { approval, .. }| {
            approval.session_id == session && is_about_target(&approval.subject)
        })?;
        Some(question.answer.subscribe())
    }

    pub(super) fn count_of(&self, session: SessionId) -> usize {
        let waiting = self.waiting.lock().unwrap();
        waiting.values().filter(|question| question.approval.session_id == session).count()
    }

    pub(super) fn post(self: &Arc<Self>, approval: Approval) -> (PostedQuestion, PendingAnswer) {
        let number = approval.number;
        let (answer, pending) = watch::channel(None);
        self.waiting.lock().unwrap().insert(number, Question { approval, answer });
        (PostedQuestion { approvals: self.clone(), number }, pending)
    }
}

/// Takes a question off the list, however its task ends.
pub struct PostedQuestion {
    approvals: Arc<Approvals>,
    number: u64,
}

impl Drop for PostedQuestion {
    fn drop(&mut self) {
        self.approvals.waiting.lock().unwrap().remove(&self.number);
    }
}
