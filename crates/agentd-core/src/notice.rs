//! What the operator is told, and who is told it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::names::SessionId;
use crate::outcome::Outcome;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Occasion {
    Failure,
    /// Any ending that is not a failure.
    Success,
    Stalled,
    Question,
    Note,
    Approval,
    Published,
    PublishFailed,
    /// Runs wait for a quota, a model or a remote.
    Outage,
}

pub fn question_notice(task: SessionId, question: &str) -> String {
    format!("the session asks (agentd say {:.8} TEXT answers): {question}", task.to_string())
}

/// An entry of `on`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Outcome(Outcome),
    Occasion(Occasion),
}

impl Interest {
    pub const USUAL: [Self; 5] = [
        Self::Occasion(Occasion::Failure),
        Self::Occasion(Occasion::Stalled),
        Self::Occasion(Occasion::Question),
        Self::Occasion(Occasion::Approval),
        Self::Occasion(Occasion::Outage),
    ];

    pub fn covers(self, occasion: Occasion, outcome: Option<Outcome>) -> bool {
        match (self, occasion) {
            (Self::Outcome(wanted), Occasion::Failure | Occasion::Success) => {
                outcome == Some(wanted)
            }
            // The operator knows of their own stop.
            (Self::Occasion(Occasion::Failure), Occasion::Failure) => {
                outcome != Some(Outcome::Cancelled)
            }
            (Self::Occasion(Occasion::Failure), Occasion::PublishFailed)
            | (Self::Occasion(Occasion::Question), Occasion::Note) => true,
            (interest, occasion) => interest == Self::Occasion(occasion),
        }
    }
}

impl FromStr for Interest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(outcome) = text.parse() {
            return Ok(Self::Outcome(outcome));
        }
        if let Ok(occasion) = text.parse() {
            return Ok(Self::Occasion(occasion));
        }
        Err("write failure, stalled, question, note, approval, published, publish_failed, outage, \
             or an outcome such as success"
            .into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_interest_covers_what_its_name_says() {
        let covers = |interest: &str, occasion, outcome| {
            interest.parse::<Interest>().unwrap().covers(occasion, outcome)
        };

        assert!(covers("failure", Occasion::Failure, Some(Outcome::TimedOut)));
        assert!(covers("failure", Occasion::PublishFailed, Some(Outcome::Success)));
        assert!(!covers("failure", Occasion::Success, Some(Outcome::Blocked)));
        assert!(covers("Success", Occasion::Success, Some(Outcome::Success)));
        assert!(!covers("success", Occasion::Success, Some(Outcome::NothingReady)));
        assert!(!covers("success", Occasion::Published, Some(Outcome::Success)));
        assert!(covers("timed_out", Occasion::Failure, Some(Outcome::TimedOut)));
        assert!(!covers("failure", Occasion::Failure, Some(Outcome::Cancelled)));
        assert!(covers("cancelled", Occasion::Failure, Some(Outcome::Cancelled)));
        assert!(covers("question", Occasion::Note, None));
        assert!(!covers("note", Occasion::Question, None));
    }
}
