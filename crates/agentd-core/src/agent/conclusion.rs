//! What the built-in agent leaves for the daemon when it ends.

use serde::{Deserialize, Serialize};

use crate::mask::Masker;
use crate::names::SessionId;
use crate::outcome::{Ending, Outcome};
use crate::proposal::Proposal;
use crate::text::shorten;

/// At the top of `runa/`, so that no link can stand on the way to it.
pub const CONCLUSION_FILE: &str = "agent-conclusion.json";

/// A longer answer is cut in the summary.
const MAX_ANSWER_CHARACTERS: usize = 16_000;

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
    /// What the model calls its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
}

impl Conclusion {
    /// Only the answer of a success describes work.
    pub fn proposal(&self, masker: &Masker) -> Option<Proposal> {
        let title = self.title.as_deref().unwrap_or_default();
        Proposal::new(title, &self.text, masker).filter(|_| self.outcome == Outcome::Success)
    }

    /// The summary's `answer`. If the agent's exit decided `ending`, this becomes its reason too.
    pub fn explain(&self, ending: &mut Ending) -> Option<String> {
        if ending.outcome == self.outcome && self.outcome != Outcome::Success {
            let reason = self.evidence.as_ref().unwrap_or(&self.text);
            ending.reason = Some(shorten(reason, 1000).into());
        }

        match self.outcome {
            Outcome::UsageError | Outcome::InfrastructureFailure => None,
            _ => Some(shorten(&self.text, MAX_ANSWER_CHARACTERS).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conclusion_explains_only_the_ending_that_it_caused() {
        use Outcome::{Blocked, BudgetExceeded, Success, UsageError, WorkFailed};

        struct Case {
            concluded: Outcome,
            ended: Outcome,
            answer: Option<&'static str>,
            reason: &'static str,
        }

        for case in [
            Case { concluded: Blocked, ended: Blocked, answer: Some("why"), reason: "why" },
            Case { concluded: Success, ended: WorkFailed, answer: Some("why"), reason: "before" },
            Case { concluded: UsageError, ended: UsageError, answer: None, reason: "why" },
            Case { concluded: UsageError, ended: BudgetExceeded, answer: None, reason: "before" },
        ] {
            let mut ending = Ending::because(case.ended, "before");
            let conclusion = Conclusion {
                session_id: SessionId::nil(),
                outcome: case.concluded,
                text: "why".into(),
                evidence: None,
                title: None,
            };

            assert_eq!(conclusion.explain(&mut ending).as_deref(), case.answer);
            assert_eq!(ending.reason.unwrap(), case.reason);
        }
    }
}
