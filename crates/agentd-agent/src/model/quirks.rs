//! What some servers demand, and others refuse or do without. A server shows each by an error.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    /// DeepSeek's and Kimi's thinking modes.
    WantsReasoning,
    /// Gemini's, for calls that it did not make itself.
    WantsSignatures,
    /// Mistral's.
    WantsReplyAfterResults,
    /// Mistral's, and any server's after a resume with another's ids.
    WantsPlainIds,
    /// Claude behind a translating proxy.
    WantsNoEmptyText,
    /// OpenAI's reasoning models, under another host's name.
    WantsCompletionTokens,
    /// `none` is not among its efforts.
    AlwaysThinks,
    /// Claude before adaptive thinking.
    WantsThinkingBudget,
    HasNoEffort,
    /// OpenAI's models that do not reason.
    HasNoEncryptedReasoning,
    HasNoCacheKey,
    HasNoCacheMarks,
}

/// In lower case. Where an error has the signs of several, the first is tried first.
const SIGNS: [(Quirk, &[&str]); 12] = [
    (Quirk::WantsReasoning, &["reasoning_content", "must be passed back"]),
    (Quirk::WantsSignatures, &["missing a thought_signature"]),
    (Quirk::WantsReplyAfterResults, &["after role 'tool'"]),
    (Quirk::WantsPlainIds, &["tool call id", "tool_use.id", "].id'"]),
    (Quirk::WantsNoEmptyText, &["must be non-empty", "is blank", "must not be empty"]),
    (Quirk::WantsCompletionTokens, &["max_completion_tokens"]),
    (
        Quirk::AlwaysThinks,
        &[
            "thinking.type.disabled",
            "reasoning is mandatory",
            "cannot be disabled",
            "cannot disable thinking",
            "'none'",
            "`none`",
            "reasoning_effort",
        ],
    ),
    (Quirk::WantsThinkingBudget, &["adaptive thinking is not supported"]),
    (
        Quirk::HasNoEffort,
        &[
            "does not support thinking",
            "does not support parameter reasoningeffort",
            "unsupported parameter: 'reasoning",
            "argument supplied: reasoning_effort",
            "`reasoning_effort` is not supported",
            // Claude with a budget for thinking, in a turn whose signed blocks are gone.
            "must start with a thinking block",
        ],
    ),
    (Quirk::HasNoEncryptedReasoning, &["encrypted content is not supported"]),
    (Quirk::HasNoCacheKey, &["prompt_cache_key"]),
    (Quirk::HasNoCacheMarks, &["cache_control"]),
];

impl Quirk {
    pub fn shown_by(error: &str) -> impl Iterator<Item = Self> {
        let error = error.to_lowercase();
        let shown = SIGNS
            .into_iter()
            .filter(move |(_, signs)| signs.iter().any(|sign| error.contains(sign)));
        shown.map(|(quirk, _)| quirk)
    }

    /// For those that make the agent depart from its settings.
    pub fn warning(self) -> Option<&'static str> {
        match self {
            Self::AlwaysThinks => Some("the model always thinks, so reasoning_effort is now low"),
            Self::HasNoEffort => Some("the model takes no reasoning_effort, so it is left out"),
            _ => None,
        }
    }
}
