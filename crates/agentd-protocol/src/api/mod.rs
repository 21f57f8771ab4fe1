//! The JSON of the API.

mod run;

use std::path::PathBuf;

use agentd_core::lifecycle::State;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::network::Target;
use agentd_core::outcome::Outcome;
use agentd_core::publish::Publication;
use agentd_core::repo::RepoUrl;
use agentd_core::summary::{Activity, Summary};
use agentd_core::units::Timestamp;
use chrono::NaiveDate;
pub use run::{Input, MAX_INPUT_BYTES, MAX_REQUEST_BYTES, RunRequest, check_input_size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeRequest {
    pub session_id: Option<SessionId>,
    pub request: Option<String>,
    pub timeout: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    #[serde(flatten)]
    pub summary: Summary,
    pub state: State,
    /// The record's folder, which exists once the session has left the queue.
    pub record: PathBuf,
    /// `usage` and `hosts` of a session that is not sealed yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub so_far: Option<Activity>,
    /// What the session needs a person for, each as a sentence.
    pub waiting: Vec<String>,
    /// Those of its questions that have no answer yet, oldest first.
    #[serde(default)]
    pub questions: Vec<String>,
    /// In the same order. Two questions with the same words have different ids.
    #[serde(default)]
    pub question_ids: Vec<Uuid>,
    pub stalled: bool,
    pub publication: Option<Publication>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Sealed sessions too. `outcome` and `since` imply it.
    #[serde(default)]
    pub all: bool,
    pub profile: Option<ProfileName>,
    pub outcome: Option<Outcome>,
    /// Sessions that had not ended by then.
    pub since: Option<Timestamp>,
    /// Sessions that were queued before this one.
    pub before: Option<SessionId>,
    /// Only the newest so many.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeedQuery {
    /// The position of the first byte of output wanted. Without it, the feed has no output.
    pub from: Option<u64>,
    /// Of the output so far, at most this many bytes from its end.
    pub tail: Option<u64>,
    /// Whether to go on until the session is sealed.
    #[serde(default)]
    pub follow: bool,
}

/// The messages between the output of a session's feed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    Progress(String),
    /// The last message: the session as it is now.
    Session(Box<Session>),
    /// The last message: the record could not be sealed. The daemon keeps trying.
    SealFailed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SkippedFire {
    pub profile: ProfileName,
    pub timestamp: Timestamp,
    pub cause: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PruneRequest {
    pub ended_before: Timestamp,
    /// Only count the records.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    pub records: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ErrorBody {
    pub error: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
}

/// Something that waits for `agentd approve` or `deny`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub number: u64,
    pub session_id: SessionId,
    pub profile: ProfileName,
    #[serde(flatten)]
    pub subject: ApprovalSubject,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ApprovalSubject {
    Connection {
        #[serde(flatten)]
        target: Target,
        expires: Timestamp,
    },
    Publish {
        branch: String,
        commit: String,
    },
}

impl std::fmt::Display for ApprovalSubject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Connection { target, .. } => write!(f, "reach {target}"),
            Self::Publish { branch, commit } => write!(f, "push {commit:.12} to {branch}"),
        }
    }
}

/// Whose schedules and webhooks are held.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Paused {
    pub all: bool,
    pub profiles: std::collections::BTreeSet<ProfileName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseRequest {
    pub profile: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reloaded {
    pub profiles: usize,
    /// Keys that have changed, and keep their old values until then.
    pub needs_restart: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Said {
    /// The question that the text answers. Without one, it went to the inbox.
    pub answers: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShellAccess {
    /// The folder of the socket on which init hands out terminals.
    pub folder: PathBuf,
}

/// How things stand now.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    /// All that have left the queue and are not sealed, then the first 50 of the queue.
    pub sessions: Vec<Session>,
    pub queued: usize,
    pub approvals: Vec<Approval>,
    pub profiles: Vec<ProfileView>,
    pub paused: Paused,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProfileView {
    pub name: ProfileName,
    pub repo: Option<RepoUrl>,
    pub request: Option<String>,
    pub schedule: Option<String>,
    pub next_fire: Option<Timestamp>,
    pub has_webhook: bool,
    pub paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SpendingQuery {
    /// By default, the last 30 days.
    pub since: Option<NaiveDate>,
}

/// Of a profile's sealed sessions on one day in UTC.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Spending {
    pub day: NaiveDate,
    pub profile: ProfileName,
    /// Calls without a price add nothing.
    pub usd: f64,
    /// A session's count on the day that it ended.
    pub tokens: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConversationQuery {
    /// The `next` of the last answer.
    #[serde(default)]
    pub from: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub lines: Vec<agentd_core::agent::Line>,
    /// It equals `from` when there is no more so far.
    pub next: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub ok: bool,
    /// The first hundred.
    pub problems: Vec<String>,
}

/// A genuine delivery that starts no run, and why.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ignored {
    pub ignored: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct WebAccess {
    pub url: String,
    pub token: String,
}
