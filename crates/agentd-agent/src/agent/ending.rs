//! How a conversation comes to its answer, and to its outcome.
//!
//! ```text
//! end_session ──────────────────────────────────────▶ the outcome that it states
//! a plain reply ─▶ "Which outcome?" ─┬▶ end_session ─▶ the same, with that reply as the answer
//!                                    ├▶ a plain reply ▶ success, with the first as the answer
//!                                    └▶ other calls ──▶ the work goes on
//! ```

use agentd_core::agent::Speaker;
use agentd_core::outcome::Outcome;
use anyhow::Result;

use super::Agent;
use crate::tools::Verdict;
use crate::{End, journal};

const QUESTION: &str = "Which outcome was that? Call end_session with it. Your reply stays the \
    answer, so the evidence can be short. If you were not done, go on with the task instead.";

/// A model that meets the question with more calls, time after time, would never end.
const MOST_QUESTIONS: usize = 3;

#[derive(Default)]
pub struct Closing {
    /// The plain reply whose outcome the model is being asked for.
    answer: Option<String>,
    questions: usize,
}

impl Closing {
    pub fn is_asking(&self) -> bool {
        self.answer.is_some()
    }
}

impl Agent {
    pub(super) async fn after_plain_reply(&mut self, words: &str) -> Result<(), End> {
        if let Some(answer) = self.closing.answer.take() {
            let outcome = Verdict::named_by(words).map_or(Outcome::Success, Outcome::from);
            return self.end_with(End::new(outcome, answer)).await;
        }

        let is_subagent = self.name.is_some();
        if is_subagent || self.closing.questions == MOST_QUESTIONS {
            return self.end_with(End::new(Outcome::Success, words)).await;
        }

        if self.is_final(words).await? {
            self.closing.answer = Some(words.into());
            self.closing.questions += 1;
            self.ask_for_outcome()?;
        }
        Ok(())
    }

    /// `stated` is what the call said, and `words` the rest of its reply.
    pub(super) async fn after_end_session(&mut self, stated: End, words: &str) -> Result<(), End> {
        let End { outcome, text: evidence, .. } = stated;
        let text = match self.closing.answer.take() {
            Some(answer) => answer,
            None if words.is_empty() || words == evidence.trim() => evidence.clone(),
            None => format!("{words}\n\n{evidence}"),
        };
        self.end_with(End { outcome, text, evidence: Some(evidence) }).await
    }

    pub(super) fn ask_for_outcome(&mut self) -> Result<()> {
        self.tell(Speaker::Agentd, QUESTION)
    }

    /// The work goes on, so the reply that was asked about is not the answer after all.
    pub(super) fn withdraw_answer(&mut self) {
        if let Some(answer) = self.closing.answer.take() {
            self.show_withdrawn(&answer);
        }
    }

    pub(super) fn show_withdrawn(&self, answer: &str) {
        journal::show(self.name.as_deref(), &format!("\n[withdrawn answer] {answer}"));
    }

    /// Returns if the conversation must go on.
    async fn end_with(&mut self, end: End) -> Result<(), End> {
        if end.outcome != Outcome::Success || self.is_final(&end.text).await? {
            return Err(end);
        }
        Ok(())
    }

    /// An answer is not final if the model gave it without knowing all that it should. It is told.
    async fn is_final(&mut self, answer: &str) -> Result<bool> {
        self.tools.jobs.wait_for_subagents().await;
        let running = self.tools.jobs.warn_of_running();
        if !self.take_news().await? && running.is_none() {
            return Ok(true);
        }

        self.show_withdrawn(answer);
        let again = "Your last reply was not taken as final. When you are done, give your whole \
                     answer again.";
        self.tell(Speaker::Agentd, &(running.unwrap_or_default() + again))?;
        Ok(false)
    }
}
