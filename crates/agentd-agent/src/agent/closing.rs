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
use crate::tools::{Statement, Toolbox, Verdict};

const QUESTION: &str = "Which outcome was that? Call end_session with it. Your reply stays the \
    answer, so the evidence can be short. If you were not done, go on with the task instead.";
const NOT_FINAL: &str =
    "Your last reply was not taken as final. When you are done, give your whole answer again.";

pub struct Closing {
    /// The plain reply whose outcome the model is being asked for.
    pub answer: Option<String>,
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
        tools: &mut Toolbox,
    ) -> Result<Option<End>> {
        if let Some(answer) = self.answer.take() {
            let outcome = Verdict::named_by(text).map_or(Outcome::Success, Outcome::from);
            return try_to_end(End::new(outcome, answer), conversation, tools).await;
        }

        if !conversation.is_main() {
            return try_to_end(End::new(Outcome::Success, text), conversation, tools).await;
        }

        if confirm_answer(text, conversation, tools).await? {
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
        tools: &mut Toolbox,
    ) -> Result<Option<End>> {
        let Statement { outcome, evidence, title } = statement;
        let answer = match self.answer.take() {
            Some(answer) => answer,
            None if text.is_empty() || text == evidence.trim() => evidence.clone(),
            None => format!("{text}\n\n{evidence}"),
        };

        let end = End { outcome, text: answer, evidence: Some(evidence), title };
        try_to_end(end, conversation, tools).await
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

/// Only a success can be turned down for news. A blocked task goes on, so its children can too.
async fn try_to_end(
    end: End,
    conversation: &mut Conversation,
    tools: &mut Toolbox,
) -> Result<Option<End>> {
    let is_final = match end.outcome {
        Outcome::Success => confirm_answer(&end.text, conversation, tools).await?,
        Outcome::Blocked => true,
        _ => match tools.children.warn_of_open() {
            Some(warning) => turn_down(&end.text, &warning, conversation).map(|()| false)?,
            None => true,
        },
    };
    Ok(is_final.then_some(end))
}

/// An answer is not final if the model gave it without knowing all that it should. It is told.
async fn confirm_answer(
    answer: &str,
    conversation: &mut Conversation,
    tools: &mut Toolbox,
) -> Result<bool> {
    tools.jobs.wait_for_subagents().await;
    let warnings = [tools.jobs.warn_of_running(), tools.children.warn_of_open()];
    let warning: String = warnings.into_iter().flatten().collect();
    let had_news = news::deliver(conversation, &mut tools.jobs).await?;
    if !had_news && warning.is_empty() {
        return Ok(true);
    }

    turn_down(answer, &warning, conversation)?;
    Ok(false)
}

fn turn_down(answer: &str, warning: &str, conversation: &mut Conversation) -> Result<()> {
    conversation.show_withdrawn(answer);
    conversation.tell(Speaker::Agentd, &format!("{warning}{NOT_FINAL}"))
}
