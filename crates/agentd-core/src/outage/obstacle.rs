//! What can be out, and what is known when it is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::ProfileName;
use crate::network::Target;
use crate::repo::RepoUrl;
use crate::units::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// A credential's, named by its source, so that profiles with the same key share it.
    Quota(String),
    Model(Target),
    DailyBudget(ProfileName),
    Remote(RepoUrl),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    pub obstacle: Obstacle,
    pub cause: String,
    /// When it ends, if that is known.
    pub until: Option<Timestamp>,
}
