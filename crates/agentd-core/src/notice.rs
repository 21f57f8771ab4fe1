//! What the operator is told, and who is told it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::api::Session;
use crate::outcome::Outcome;
use crate::text::{printable, short_digest, shorten};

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
}

/// An entry of `on`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Outcome(Outcome),
    Occasion(Occasion),
}

impl Interest {
    pub const USUAL: [Self; 4] = [
        Self::Occasion(Occasion::Failure),
        Self::Occasion(Occasion::Stalled),
        Self::Occasion(Occasion::Question),
        Self::Occasion(Occasion::Approval),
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
        let known = "write failure, stalled, question, note, approval, published, publish_failed, \
                     or an outcome such as success";
        text.parse()
            .map(Self::Outcome)
            .or_else(|_| text.parse().map(Self::Occasion))
            .or(Err(known.into()))
    }
}

/// The JSON that a webhook or a command gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub event: Occasion,
    /// One sentence, which may quote the session.
    pub text: String,
    /// The SHA-256 of the sealed `session.json`.
    pub seal_digest: Option<String>,
    #[serde(flatten)]
    pub session: Session,
}

impl Notice {
    pub fn title(&self) -> String {
        format!(
            "agentd: {}, session {}",
            self.session.summary.profile,
            self.session.summary.short_id()
        )
    }

    /// For trouble that may come again and again: the same for each time that it does.
    pub fn trouble(&self) -> Option<String> {
        let exit_code = self.session.summary.result.as_ref()?.ending.exit_code;
        matches!(self.event, Occasion::Failure | Occasion::PublishFailed)
            .then(|| likeness(exit_code, &self.text))
    }

    /// For people. The session's words stay on their one line.
    pub fn body(&self) -> String {
        let seal =
            self.seal_digest.as_ref().map(|digest| format!("\nSeal: {digest}")).unwrap_or_default();
        format!(
            "{}\nSession: {}{seal}",
            printable(&shorten(&self.text, 3000)),
            self.session.summary.session_id
        )
    }

    /// In a code block, where neither Slack nor Zulip sees a mention, a link or markup.
    pub fn chat_text(&self) -> String {
        let quoted = self
            .body()
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('`', "'");
        format!("{}\n```\n{quoted}\n```", self.title())
    }
}

/// Numbers and ids in the text do not count.
fn likeness(exit_code: Option<u8>, text: &str) -> String {
    let words: Vec<&str> = text
        .split_whitespace()
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect();
    short_digest(format!("{exit_code:?} {words:?}").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_interest_covers_what_its_name_says() {
        for (interest, occasion, outcome, expected) in [
            ("failure", Occasion::Failure, Some(Outcome::TimedOut), true),
            ("failure", Occasion::PublishFailed, Some(Outcome::Success), true),
            ("failure", Occasion::Success, Some(Outcome::Blocked), false),
            ("Success", Occasion::Success, Some(Outcome::Success), true),
            ("success", Occasion::Success, Some(Outcome::NothingReady), false),
            ("success", Occasion::Published, Some(Outcome::Success), false),
            ("timed_out", Occasion::Failure, Some(Outcome::TimedOut), true),
            ("failure", Occasion::Failure, Some(Outcome::Cancelled), false),
            ("cancelled", Occasion::Failure, Some(Outcome::Cancelled), true),
            ("question", Occasion::Note, None, true),
            ("note", Occasion::Question, None, false),
        ] {
            assert_eq!(
                interest.parse::<Interest>().unwrap().covers(occasion, outcome),
                expected,
                "{interest} on {occasion}"
            );
        }
    }

    #[test]
    fn a_failure_repeats_if_only_its_numbers_differ() {
        let first = likeness(None, "no answer after 31 ms");
        assert_eq!(likeness(None, "no answer after 7 ms"), first);
        assert_ne!(likeness(None, "the disk is full"), first);
        assert_ne!(likeness(Some(6), "no answer after 31 ms"), first);
    }
}
