//! Sessions, and lists of them.

use std::path::PathBuf;

use agentd_core::lifecycle::State;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::outcome::Outcome;
use agentd_core::publish::Publication;
use agentd_core::summary::{Activity, Summary};
use agentd_core::units::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::summary;
use super::task::WaitsFor;

/// A session as it is now.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    #[serde(flatten, with = "summary")]
    #[schemars(with = "summary::Body")]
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
    /// The session that has retried, resumed or woken from this one, within its task.
    #[serde(default)]
    pub successor: Option<SessionId>,
    /// The retry or wake to follow from here. Unlike `successor`, it may be held back still.
    #[serde(default)]
    pub continues_as: Option<SessionId>,
    /// Why a queued session does not start yet, unless it only lacks a place.
    #[serde(default)]
    pub waits_for: Option<WaitsFor>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Sealed sessions too. `outcome`, `failed`, `work_unit` and `since` imply it.
    #[serde(default)]
    pub all: bool,
    pub profile: Option<ProfileName>,
    pub outcome: Option<Outcome>,
    /// Only those whose outcome is a failure.
    #[serde(default)]
    pub failed: bool,
    pub work_unit: Option<String>,
    /// Sessions that had not ended by then.
    pub since: Option<Timestamp>,
    /// Sessions that were queued before this one.
    pub before: Option<SessionId>,
    /// Only the newest so many.
    pub limit: Option<u32>,
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use serde_json::{Value, json};

    use super::*;

    const RECORD: &str = "release-0.1.0/audit/writer/3cb5c730-7129-42de-8a43-9585bcc5b17a";

    /// Release 0.1.0 answered with a record's summary, followed by these fields.
    fn released_answer() -> Value {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../agentd/tests/fixtures");
        let summary = fs::read(fixtures.join(RECORD).join("agentd/session.json")).unwrap();
        let mut answer: Value = serde_json::from_slice(&summary).unwrap();
        answer["state"] = json!("sealed");
        answer["record"] = json!(RECORD);
        answer["waiting"] = json!([]);
        answer["questions"] = json!([]);
        answer["question_ids"] = json!([]);
        answer["stalled"] = json!(false);
        answer["publication"] = Value::Null;
        answer
    }

    #[test]
    fn a_session_keeps_every_field_that_was_released() {
        let released = released_answer();
        let session: Session = serde_json::from_value(released.clone()).unwrap();
        let answer = serde_json::to_value(&session).unwrap();
        for (name, value) in released.as_object().unwrap() {
            assert_eq!(answer.get(name), Some(value), "{name}");
        }
    }

    #[test]
    fn an_unknown_outcome_is_not_taken_for_none() {
        let mut answer = released_answer();
        answer["outcome"] = json!("postponed");
        let error = serde_json::from_value::<Session>(answer).unwrap_err();
        assert!(error.to_string().contains("upgrade agentd"), "{error}");
    }
}
