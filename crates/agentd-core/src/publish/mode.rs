//! A profile's `publish` setting.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum Publish {
    #[default]
    Never,
    Branch,
    Approve,
    #[serde(rename = "pull-request")]
    #[strum(serialize = "pull-request", serialize = "pull_request")]
    PullRequest,
}
