//! A session's summary as version 1 of the API shows it, for `#[serde(with)]`.
//!
//! The fields are listed as serde's [remote definitions] of the model. A change to the model fails
//! to compile until this file says what it means for the API.
//!
//! [remote definitions]: https://serde.rs/remote-derive.html

use agentd_core::agent;
use agentd_core::container::Limits;
use agentd_core::metering::Budget;
use agentd_core::names::{GitRef, ImageName, InputName, ProfileName, SessionId, VariableName};
use agentd_core::network::Access;
use agentd_core::outcome::Ending;
use agentd_core::publish::Publish;
use agentd_core::repo::RepoUrl;
use agentd_core::summary::{
    Activity, Changes, LeftOut, Masking, OutputSize, Proposal, Seal, SessionResult, Summary,
    Trigger,
};
use agentd_core::task::{Membership, Wait};
use agentd_core::units::Timestamp;
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const VERSION: u32 = 1;

#[derive(Serialize, JsonSchema)]
pub struct Body<'a> {
    schema_version: u32,
    #[serde(flatten, with = "SummaryFields")]
    summary: &'a Summary,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Summary")]
struct SummaryFields {
    session_id: SessionId,
    profile: ProfileName,
    repo_url: RepoUrl,
    #[serde(rename = "ref")]
    git_ref: Option<GitRef>,
    work_unit: Option<String>,
    request: Option<String>,
    inputs: Vec<InputName>,
    trigger: Trigger,
    /// The session whose work this one resumes.
    parent: Option<SessionId>,
    /// Counts from 1. Each retry is a session of its own.
    attempt: u32,
    retry_of: Option<SessionId>,
    #[serde(flatten)]
    task: Membership,
    command: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<agent::Settings>,
    image: ImageName,
    credentials: Vec<VariableName>,
    timeout_seconds: f64,
    limits: Limits,
    network: Access,
    budget: Budget,
    publish: Publish,
    queued_timestamp: Timestamp,
    start_timestamp: Option<Timestamp>,
    /// What the checkout started from. An empty repository has no commit.
    commit: Option<String>,
    branch: Option<String>,
    image_digest: Option<String>,
    methodology_digest: Option<String>,
    #[serde(flatten, serialize_with = "write_result", deserialize_with = "read_result")]
    #[schemars(with = "Option<ResultFields>")]
    result: Option<SessionResult>,
    #[serde(flatten)]
    seal: Option<Seal>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(remote = "SessionResult")]
struct ResultFields {
    end_timestamp: Timestamp,
    #[serde(flatten)]
    ending: Ending,
    /// The built-in agent's last word.
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<Proposal>,
    /// The `verify` command, if it has run and passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    verified_by: Option<Vec<String>>,
    retried_as: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaits: Option<Wait>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify_output: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds_used: Option<f64>,
    output: OutputSize,
    changes: Changes,
    #[serde(flatten)]
    activity: Activity,
    masking: Masking,
    left_out: LeftOut,
}

pub fn serialize<S: Serializer>(summary: &Summary, serializer: S) -> Result<S::Ok, S::Error> {
    Body { schema_version: VERSION, summary }.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Summary, D::Error> {
    let summary = SummaryFields::deserialize(deserializer)?;
    // The API shows a result together with its seal, so this one is there and did not parse.
    if summary.seal.is_some() && summary.result.is_none() {
        let id = summary.session_id;
        let problem = format!("the result of session {id} cannot be read; upgrade agentd");
        return Err(D::Error::custom(problem));
    }
    Ok(summary)
}

fn write_result<S: Serializer>(
    result: &Option<SessionResult>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match result {
        Some(result) => ResultFields::serialize(result, serializer),
        None => serializer.serialize_none(),
    }
}

fn read_result<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SessionResult>, D::Error> {
    Ok(ResultFields::deserialize(deserializer).ok())
}
