//! The daemon as a whole.

use agentd_core::names::ProfileName;
use agentd_core::repo::RepoUrl;
use agentd_core::units::Timestamp;
use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approval::Approval;
use super::operator::Paused;
use super::session::Session;

/// How things stand now.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    /// All that have left the queue and are not sealed, then the first 50 of the queue, then the
    /// oldest 50 that are parked or blocked with a question.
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
    /// Why the last look at its forge has failed, if it has.
    pub forge_trouble: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SkippedFire {
    pub profile: ProfileName,
    pub timestamp: Timestamp,
    pub cause: String,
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
