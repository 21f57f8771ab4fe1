//! A session: what was asked for, what ran, and how it ended.
//!
//! [`Summary`] and [`SessionResult`] have no JSON of their own. The record, the ledger and the API
//! each say how they write them. The small values inside are shared by all three, so their JSON is
//! part of the stored formats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::changes::{Changes, KeptCheckout, Masking, SavedRef};
use crate::container::Limits;
use crate::metering::{Budget, Usage};
use crate::names::{GitRef, ImageName, InputName, ProfileName, SessionId, VariableName};
use crate::network::{Access, HostTraffic};
use crate::outcome::{Ending, Outcome};
pub use crate::proposal::{PROPOSAL_FILE, Proposal};
use crate::publish::mode::Publish;
use crate::repo::RepoUrl;
use crate::task::{Membership, TaskId, Wait};
pub use crate::trigger::Trigger;
use crate::units::Timestamp;

const DERIVED_TITLE_CHARACTERS: usize = 80;

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub session_id: SessionId,
    pub profile: ProfileName,
    pub repo_url: RepoUrl,
    pub git_ref: Option<GitRef>,
    pub work_unit: Option<String>,
    pub request: Option<String>,
    pub inputs: Vec<InputName>,
    pub trigger: Trigger,
    /// The session whose work this one carries on.
    pub parent: Option<SessionId>,
    /// Counts from 1. Each retry is a session of its own.
    pub attempt: u32,
    pub retry_of: Option<SessionId>,
    pub task: Membership,
    pub command: Vec<String>,
    pub agent: Option<crate::agent::Settings>,
    pub image: ImageName,
    pub credentials: Vec<VariableName>,
    pub timeout_seconds: f64,
    pub limits: Limits,
    pub network: Access,
    pub budget: Budget,
    pub publish: Publish,
    pub queued_timestamp: Timestamp,
    pub start_timestamp: Option<Timestamp>,
    /// What the checkout started from. An empty repository has no commit.
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub image_digest: Option<String>,
    pub methodology_digest: Option<String>,
    /// Known once the session has ended and its work is saved.
    pub result: Option<SessionResult>,
    pub seal: Option<Seal>,
}

impl Summary {
    /// Enough of the id to name it in a command.
    pub fn short_id(&self) -> String {
        format!("{:.8}", self.session_id.to_string())
    }

    pub fn task_id(&self) -> TaskId {
        self.task.task_id.unwrap_or(self.session_id)
    }

    /// Whether the set-up got as far as a clone and a container.
    pub fn was_prepared(&self) -> bool {
        self.image_digest.is_some()
    }

    pub fn has_succeeded(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.ending.outcome == Outcome::Success)
    }

    /// Whether the session is given the value of any credential.
    pub fn holds_secrets(&self) -> bool {
        self.held_credentials().next().is_some()
    }

    /// Those whose values the session is given.
    pub fn held_credentials(&self) -> impl Iterator<Item = &VariableName> {
        self.credentials.iter().filter(|name| !self.network.brokered.contains_key(*name))
    }

    /// The session that this one carries on, unless it begins a task.
    pub fn previous(&self) -> Option<SessionId> {
        if self.task_id() == self.session_id { self.retry_of } else { self.parent }
    }

    /// The task at the top of its tree.
    pub fn root(&self) -> TaskId {
        self.task.ancestors.first().copied().unwrap_or(self.task_id())
    }

    /// What started the task.
    pub fn origin(&self) -> Trigger {
        self.task.origin.unwrap_or(self.trigger)
    }

    /// The task's own, or else what says most about it.
    pub fn title(&self) -> String {
        let texts = [&self.task.title, &self.request, &self.work_unit];
        let mut lines = texts.into_iter().flatten().flat_map(|text| text.lines());
        match lines.find(|line| !line.trim().is_empty()) {
            Some(line) if self.task.title.is_some() => line.into(),
            Some(line) => crate::text::shorten(line.trim(), DERIVED_TITLE_CHARACTERS).into(),
            None => self.profile.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SessionResult {
    pub end_timestamp: Timestamp,
    pub ending: Ending,
    /// The built-in agent's last word.
    pub answer: Option<String>,
    pub proposal: Option<Proposal>,
    /// The `verify` command, if it has run and passed.
    pub verified_by: Option<Vec<String>>,
    pub retried_as: Option<SessionId>,
    /// What the task waits for now, if the session was parked or blocked.
    pub awaits: Option<Wait>,
    /// The end of what `verify` printed, if it failed.
    pub verify_output: Option<String>,
    /// How much of its `timeout` the session has used.
    pub seconds_used: Option<f64>,
    pub output: OutputSize,
    pub changes: Changes,
    pub activity: Activity,
    pub masking: Masking,
    pub left_out: LeftOut,
}

impl SessionResult {
    /// Whether another session may follow by itself.
    pub fn may_go_on(&self) -> bool {
        self.retried_as.is_some() || self.awaits.is_some() || self.verify_output.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OutputSize {
    /// Everything that the session printed.
    pub bytes: u64,
    /// How much of that is missing from the middle of `output.log`.
    pub omitted_bytes: u64,
}

/// What passed through the gateway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Activity {
    pub usage: Usage,
    /// The first thousand.
    pub hosts: Vec<HostTraffic>,
}

/// What a session left behind that the record does not hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub count: usize,
    /// The first hundred.
    pub entries: Vec<Omission>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Omission {
    pub path: String,
    pub reason: String,
}

impl LeftOut {
    const MAX_ENTRIES: usize = 100;

    pub fn add(&mut self, path: &str, reason: &str) {
        self.count += 1;
        if self.entries.len() < Self::MAX_ENTRIES {
            let path = crate::text::shorten(path, 300).into_owned();
            self.entries.push(Omission { path, reason: reason.to_owned() });
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count - other.entries.len();
        for entry in &other.entries {
            self.add(&entry.path, &entry.reason);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Seal {
    /// The seal's place in the chain, from 1.
    pub sequence: u64,
    pub sha256sums_digest: String,
    /// The SHA-256 of the `session.json` that was sealed before this one.
    pub previous_seal_digest: Option<String>,
}
