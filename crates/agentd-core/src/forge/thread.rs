//! What agentd remembers of one piece of work on a forge. It outlasts the task's records.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::action::Action;
use super::marker::Marker;
use super::model::{Check, CheckState};
use super::pull_request::{PullRequest, PullState};
use super::settings::Settings;
use super::standing::Standing;
use crate::summary::Summary;
use crate::task::TaskId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Issue(u64),
    /// The thread's first task, if no issue has started that.
    Task(TaskId),
}

/// An issue, its task and its pull request, as far as each exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub key: Key,
    /// The thread's ids and markers are made from it.
    pub secret: Uuid,
    pub task: Option<TaskId>,
    pub issue: ThreadIssue,
    pub pull: Option<ThreadPull>,
    /// The comments that have been passed on, or that never will be.
    pub heard: BTreeSet<String>,
    /// The questions, reports and limits that have been posted.
    pub told: BTreeSet<Marker>,
    /// Whether the task has ended because of something on the forge.
    pub was_closed_by_forge: bool,
    /// Whether there may be more to do even if nothing happens on the forge.
    pub is_active: bool,
    /// Whether a failed check or a conflict would wake the task.
    pub is_in_review: bool,
    /// A digest of how the task stood at the last decision.
    pub last_standing: String,
    /// Oldest first.
    pub due: Vec<Action>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadIssue {
    /// The label that has started the task. The config may name another by now.
    pub label: Option<String>,
    /// Whether the issue was last seen open, with the label from a listed sender.
    pub is_wanted: bool,
    /// Or moved. Nothing can be written on it then.
    pub is_deleted: bool,
    /// The id of the last such labelling.
    pub labelling: Option<String>,
    /// A digest of the title and the text which that labelling vouches for.
    pub vouched_text: Option<String>,
    /// Set while that labelling has yet to start the task.
    pub not_started: Option<NotStarted>,
    /// The status comment's id, and a digest of its text.
    pub status_id: Option<String>,
    pub status_text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotStarted {
    Blockers(Vec<String>),
    /// The profile is paused, or the queue is full.
    Intake,
    /// Only a new labelling ends this one.
    StrangersEdit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadPull {
    pub request: PullRequest,
    pub branch: String,
    /// These two are known once the pull request has been read.
    pub base: Option<String>,
    pub head: Option<String>,
    /// The commit of the base that `head` was last tested against.
    pub tested_base: Option<String>,
    pub has_pending_checks: bool,
    /// The failed checks of `head` that the task has been woken for.
    pub handled_checks: BTreeSet<String>,
}

impl Key {
    pub fn of(summary: &Summary) -> Self {
        let first_task = summary.task.takes_over.unwrap_or(summary.task_id());
        summary.task.issue.map_or(Self::Task(first_task), Self::Issue)
    }

    pub fn issue(self) -> Option<u64> {
        match self {
            Self::Issue(number) => Some(number),
            Self::Task(_) => None,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Issue(number) => write!(f, "issue-{number}"),
            Self::Task(id) => write!(f, "task-{id}"),
        }
    }
}

impl Thread {
    pub fn new(key: Key, secret: Uuid) -> Self {
        Self {
            key,
            secret,
            task: None,
            issue: ThreadIssue::default(),
            pull: None,
            heard: BTreeSet::new(),
            told: BTreeSet::new(),
            was_closed_by_forge: false,
            is_active: false,
            is_in_review: false,
            last_standing: String::new(),
            due: Vec::new(),
        }
    }

    /// Takes over what the task knows.
    pub fn follow(&mut self, standing: &Standing) {
        self.task = Some(standing.task);
        self.was_closed_by_forge &= !standing.progress.is_open();

        let number = self.pull.as_ref().map(|pull| pull.request.number);
        match &standing.pull_request {
            Some(request) if Some(request.number) == number => {}
            Some(request) => {
                self.pull = Some(ThreadPull::new(request.clone(), standing.branch.clone()));
            }
            // After a merge, more work goes to a new branch.
            None => drop(self.pull.take_if(|pull| pull.branch != standing.branch)),
        }
    }

    /// Forgets the first action that is due. Text that it was to post comes up again.
    pub fn give_up_action(&mut self) {
        match self.due.remove(0) {
            Action::Comment { marker, .. } => drop(self.told.remove(&marker)),
            Action::Status { .. } => self.issue.status_text.clear(),
            _ => {}
        }
    }

    /// A task that is open keeps the label that has started it.
    pub fn label<'a>(&'a self, settings: &'a Settings, is_task_open: bool) -> Option<&'a str> {
        let (own, current) = (self.issue.label.as_deref(), settings.label.as_deref());
        if is_task_open { own.or(current) } else { current.or(own) }
    }

    /// As for an issue that only a stranger has labelled.
    pub fn is_blank(&self) -> bool {
        self.task.is_none() && self.issue.labelling.is_none()
    }

    pub fn is_dormant(&self) -> bool {
        !self.is_active && self.due.is_empty()
    }

    pub fn pull_in_review(&self) -> Option<&ThreadPull> {
        if self.is_in_review { self.pull.as_ref() } else { None }
    }

    pub fn open_pull(&self) -> Option<&ThreadPull> {
        self.pull.as_ref().filter(|pull| pull.request.state == PullState::Open)
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.issue.not_started, Some(NotStarted::Blockers(_)))
    }

    pub fn is_blocked_by(&self, issue: u64) -> bool {
        let Some(NotStarted::Blockers(blockers)) = &self.issue.not_started else { return false };
        blockers.iter().any(|blocker| blocker.ends_with(&format!("#{issue}")))
    }

    /// The number of its issue, if that can be written on.
    pub fn live_issue(&self) -> Option<u64> {
        if self.issue.is_deleted { None } else { self.key.issue() }
    }

    pub fn waits_for_intake(&self) -> bool {
        self.issue.not_started == Some(NotStarted::Intake)
    }

    pub fn status_marker(&self) -> Marker {
        Marker::new(self.secret, "status")
    }
}

impl ThreadPull {
    pub fn new(request: PullRequest, branch: String) -> Self {
        Self {
            request,
            branch,
            base: None,
            head: None,
            tested_base: None,
            has_pending_checks: false,
            handled_checks: BTreeSet::new(),
        }
    }

    /// `check` is one of the commit `head`.
    pub fn is_new_failure(&self, head: &str, check: &Check) -> bool {
        let is_handled =
            self.head.as_deref() == Some(head) && self.handled_checks.contains(&check.id);
        check.state == CheckState::Failed && !is_handled
    }
}
