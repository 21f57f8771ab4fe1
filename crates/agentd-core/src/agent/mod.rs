//! What the daemon and the built-in agent share: its settings, its transcript and its ending.

mod history;
mod markup;
mod rut;
mod transcript;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::SessionId;
use crate::outcome::{Ending, Outcome};
use crate::text::shorten;
pub use history::History;
pub use markup::{holds_call, without_thinking};
pub use rut::{Depth, Rut};
pub use transcript::{Call, Image, Line, Message, Reply, Speaker, TRANSCRIPT_VERSION, ToolResult};

/// The variables in which the agent finds its settings, and its key's placeholder.
pub const SETTINGS_VARIABLE: &str = "AGENTD_AGENT";
pub const KEY_VARIABLE: &str = "AGENTD_MODEL_KEY";

/// At the top of `runa/`, so that no link can stand on the way to them.
pub const TRANSCRIPT_FILE: &str = "agent-transcript.jsonl";
pub const CONCLUSION_FILE: &str = "agent-conclusion.json";

/// A longer answer is cut in the summary.
const MAX_ANSWER_CHARACTERS: usize = 16_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// Without a final slash.
    pub base_url: String,
    pub model: String,
    pub api: Api,
    pub reasoning_effort: Option<String>,
    pub vision: bool,
    pub read_only: bool,
    pub context_window: u32,
    pub max_output_tokens: Option<u32>,
    pub max_rounds: u32,
    /// Each server's command, by its name.
    pub mcp: BTreeMap<String, Vec<String>>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum Api {
    #[strum(serialize = "chat", serialize = "chat_completions")]
    Chat,
    Responses,
    #[strum(serialize = "messages", serialize = "anthropic")]
    Messages,
}

impl Api {
    /// Below the base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
        }
    }
}

/// The agent's last word. A resumed session inherits the file, so it names its session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conclusion {
    pub session_id: SessionId,
    pub outcome: Outcome,
    /// The answer or the error.
    pub text: String,
    /// What the model gave for the outcome, if it stated one.
    #[serde(default)]
    pub evidence: Option<String>,
}

impl Conclusion {
    /// The summary's `answer`. If the agent's exit decided `ending`, this becomes its reason too.
    pub fn explain(&self, ending: &mut Ending) -> Option<String> {
        if ending.outcome == self.outcome && self.outcome != Outcome::Success {
            let reason = self.evidence.as_ref().unwrap_or(&self.text);
            ending.reason = Some(shorten(reason, 1000).into());
        }
        let is_error = matches!(self.outcome, Outcome::UsageError | Outcome::InfrastructureFailure);
        (!is_error).then(|| shorten(&self.text, MAX_ANSWER_CHARACTERS).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conclusion_explains_only_the_ending_that_it_caused() {
        let explained = |concluded, ended| {
            let mut ending = Ending::because(ended, "as before");
            let conclusion = Conclusion {
                session_id: SessionId::nil(),
                outcome: concluded,
                text: "why".into(),
                evidence: None,
            };
            (conclusion.explain(&mut ending).is_some(), ending.reason.unwrap())
        };
        assert_eq!(explained(Outcome::Blocked, Outcome::Blocked), (true, "why".into()));
        assert_eq!(explained(Outcome::Success, Outcome::WorkFailed), (true, "as before".into()));
        assert_eq!(explained(Outcome::UsageError, Outcome::UsageError), (false, "why".into()));
        assert_eq!(
            explained(Outcome::UsageError, Outcome::BudgetExceeded),
            (false, "as before".into())
        );
    }
}
