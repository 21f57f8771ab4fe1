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

use super::news;
use crate::conversation::Conversation;
use crate::end::End;
use crate::tools::{Jobs, Statement, Verdict};

const QUESTION: &str = "Which outcome was that? Call end_session with it. Your reply stays the \
    answer, so the evidence can be short. If you were not done, go on with the task instead.";
const NOT_FINAL: &str =
    "Your last reply was not taken as final. When you are done, give your whole answer again.";

#[derive(Default)]
pub struct Closing {
    /// The plain reply whose outcome the model is being asked for.
    answer: Option<String>,
}

impl Closing {
    pub fn is_asking(&self) -> bool {
        self.answer.is_some()
    }

    /// Returns `None` if the conversation goes on.
    pub async fn after_plain_reply(
        &mut self,
        text: &str,
        conversation: &mut Conversation,
        jobs: &mut Jobs,
    ) -> Result<Option<End>> {
        if let Some(answer) = self.answer.take() {
            let outcome = Verdict::named_by(text).map_or(Outcome::Success, Outcome::from);
            return try_to_end(End::new(outcome, answer), conversation, jobs).await;
        }

        if !conversation.is_main() {
            return try_to_end(End::new(Outcome::Success, text), conversation, jobs).await;
        }

        if confirm_answer(text, conversation, jobs).await? {
            self.answer = Some(text.into());
            conversation.tell(Speaker::Agentd, QUESTION)?;
        }
        Ok(None)
    }

    /// `text` is what the reply said beside the call. Returns `None` if the conversation goes on.
    pub async fn after_end_session(
        &mut self,
        statement: Statement,
        text: &str,
        conversation: &mut Conversation,
        jobs: &mut Jobs,
    ) -> Result<Option<End>> {
        let Statement { outcome, evidence } = statement;
        let answer = match self.answer.take() {
            Some(answer) => answer,
            None if text.is_empty() || text == evidence.trim() => evidence.clone(),
            None => format!("{text}\n\n{evidence}"),
        };

        let end = End { outcome, text: answer, evidence: Some(evidence) };
        try_to_end(end, conversation, jobs).await
    }

    /// For after a summary, which takes the question's place too.
    pub fn repeat_open_question(&self, conversation: &mut Conversation) -> Result<()> {
        if self.is_asking() {
            conversation.tell(Speaker::Agentd, QUESTION)?;
        }
        Ok(())
    }

    /// The work goes on, so the reply that was asked about is not the answer after all.
    pub fn withdraw_answer(&mut self, conversation: &Conversation) {
        if let Some(answer) = self.answer.take() {
            conversation.show_withdrawn(&answer);
        }
    }
}

/// Only a success can be turned down.
async fn try_to_end(
    end: End,
    conversation: &mut Conversation,
    jobs: &mut Jobs,
) -> Result<Option<End>> {
    if end.outcome == Outcome::Success && !confirm_answer(&end.text, conversation, jobs).await? {
        return Ok(None);
    }
    Ok(Some(end))
}

/// An answer is not final if the model gave it without knowing all that it should. It is told.
async fn confirm_answer(
    answer: &str,
    conversation: &mut Conversation,
    jobs: &mut Jobs,
) -> Result<bool> {
    jobs.wait_for_subagents().await;
    let warning = jobs.warn_of_running();
    let had_news = news::deliver(conversation, jobs).await?;
    if !had_news && warning.is_none() {
        return Ok(true);
    }

    conversation.show_withdrawn(answer);
    conversation.tell(Speaker::Agentd, &(warning.unwrap_or_default() + NOT_FINAL))?;
    Ok(false)
}
