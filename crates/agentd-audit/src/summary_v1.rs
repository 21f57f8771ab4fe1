//! Version 1 of `session.json`.
//!
//! The format's fields are listed here, in their order, as serde's [remote definitions] of the
//! model. A change to the model fails to compile until this file says what it means for the format.
//! The module also serves as `#[serde(with)]`, for a summary inside another document.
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
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("it has schema version {0}; upgrade agentd")]
    Version(u32),
    /// It is damaged, or another program wrote it.
    #[error("{0}")]
    NotASummary(serde_json::Error),
    /// It begins as agentd's summaries do, but its result or its seal is damaged.
    #[error("{0}")]
    Ending(serde_json::Error),
}

/// One flat object. The result and the seal are there only once the session has them.
#[derive(Serialize)]
struct Document<'a> {
    schema_version: u32,
    #[serde(flatten, with = "StartFields")]
    start: &'a Summary,
    #[serde(flatten)]
    result: Option<ResultPart<'a>>,
    #[serde(flatten)]
    seal: Option<&'a Seal>,
}

#[derive(Serialize)]
struct ResultPart<'a>(#[serde(with = "ResultFields")] &'a SessionResult);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Summary")]
struct StartFields {
    session_id: SessionId,
    profile: ProfileName,
    repo_url: RepoUrl,
    #[serde(rename = "ref")]
    git_ref: Option<GitRef>,
    work_unit: Option<String>,
    request: Option<String>,
    inputs: Vec<InputName>,
    trigger: Trigger,
    parent: Option<SessionId>,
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
    commit: Option<String>,
    branch: Option<String>,
    image_digest: Option<String>,
    methodology_digest: Option<String>,
    #[serde(skip)]
    result: Option<SessionResult>,
    #[serde(skip)]
    seal: Option<Seal>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SessionResult")]
struct ResultFields {
    end_timestamp: Timestamp,
    #[serde(flatten)]
    ending: Ending,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<Proposal>,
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

/// Which parts a document has. serde would take a flattened part that is damaged for an absent one.
#[derive(Deserialize)]
struct Outline {
    schema_version: u32,
    end_timestamp: Option<IgnoredAny>,
    outcome: Option<IgnoredAny>,
    sequence: Option<IgnoredAny>,
    sha256sums_digest: Option<IgnoredAny>,
}

impl Outline {
    fn has_seal(&self) -> bool {
        self.sequence.is_some() || self.sha256sums_digest.is_some()
    }

    fn has_result(&self) -> bool {
        self.end_timestamp.is_some() || self.outcome.is_some() || self.has_seal()
    }
}

impl<'a> Document<'a> {
    fn of(summary: &'a Summary) -> Self {
        Self {
            schema_version: VERSION,
            start: summary,
            result: summary.result.as_ref().map(ResultPart),
            seal: summary.seal.as_ref(),
        }
    }
}

/// The bytes of `session.json`.
pub fn to_json(summary: &Summary) -> Vec<u8> {
    crate::json::pretty(&Document::of(summary))
}

pub fn parse(json: &[u8]) -> Result<Summary, ParseError> {
    let reader = || serde_json::Deserializer::from_slice(json);

    let outline: Outline = serde_json::from_slice(json).map_err(ParseError::NotASummary)?;
    if outline.schema_version != VERSION {
        return Err(ParseError::Version(outline.schema_version));
    }

    let mut summary = StartFields::deserialize(&mut reader()).map_err(ParseError::NotASummary)?;
    if outline.has_result() {
        summary.result =
            Some(ResultFields::deserialize(&mut reader()).map_err(ParseError::Ending)?);
    }
    if outline.has_seal() {
        summary.seal = Some(Seal::deserialize(&mut reader()).map_err(ParseError::Ending)?);
    }
    Ok(summary)
}

pub fn serialize<S: Serializer>(summary: &Summary, serializer: S) -> Result<S::Ok, S::Error> {
    Document::of(summary).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Summary, D::Error> {
    let json = Box::<RawValue>::deserialize(deserializer)?;
    parse(json.get().as_bytes()).map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{Value, json};

    use super::*;
    use crate::record::SUMMARY;
    use crate::root::AuditRoot;

    fn fixtures() -> Vec<Vec<u8>> {
        let mut documents = Vec::new();
        for name in ["formats-1", "release-0.1.0"] {
            let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../agentd/tests/fixtures");
            let root = AuditRoot::at(fixtures.join(name).join("audit"));
            for (profile, id) in root.folders().unwrap() {
                documents.push(root.record(&profile, id).read(SUMMARY).unwrap());
            }
        }
        assert_eq!(documents.len(), 5);
        documents
    }

    fn parse_with(key: &str, value: Value) -> Result<Summary, ParseError> {
        let mut document: Value = serde_json::from_slice(&fixtures()[0]).unwrap();
        document[key] = value;
        parse(document.to_string().as_bytes())
    }

    #[test]
    fn a_released_summary_comes_out_byte_for_byte() {
        for json in fixtures() {
            let written = to_json(&parse(&json).unwrap());
            assert_eq!(String::from_utf8(written), String::from_utf8(json));
        }
    }

    #[test]
    fn a_summary_may_lack_its_seal_or_its_result_too() {
        let sealed = parse(&fixtures()[0]).unwrap();
        let ended = Summary { seal: None, ..sealed };
        let running = Summary { result: None, ..ended.clone() };
        for summary in [ended, running] {
            assert_eq!(parse(&to_json(&summary)).unwrap(), summary);
        }
    }

    #[test]
    fn a_damaged_result_or_seal_is_not_taken_for_an_absent_one() {
        for key in ["end_timestamp", "outcome", "changes", "usage", "sequence"] {
            for value in [json!("nonsense"), Value::Null] {
                assert!(matches!(parse_with(key, value), Err(ParseError::Ending(_))), "{key}");
            }
        }
    }

    #[test]
    fn a_later_version_is_named_whatever_its_fields() {
        assert!(matches!(parse(br#"{"schema_version": 2}"#), Err(ParseError::Version(2))));
    }
}
