//! What waits for the operator to decide.

use std::fmt;

use agentd_core::names::{ProfileName, SessionId};
use agentd_core::network::Target;
use agentd_core::units::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

impl fmt::Display for ApprovalSubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connection { target, .. } => write!(f, "reach {target}"),
            Self::Publish { branch, commit } => write!(f, "push {commit:.12} to {branch}"),
        }
    }
}
