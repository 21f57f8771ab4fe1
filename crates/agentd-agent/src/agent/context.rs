//! Getting the next reply, with a prompt that the server takes and that fits the model's window.

use agentd_core::agent::{Api, Message, Reply, Speaker, without_thinking};

use super::Agent;
use crate::model::{Failure, Prompt, Stop};
use crate::tools::excerpt;
use crate::{End, journal};

const SUMMARY_INSTRUCTIONS: &str = "You are a coding agent whose context is full. The message \
    below is your conversation so far. Write the notes from which you will carry on: what you \
    found, what you changed and where, what you ran and how it went, what the operator answered, \
    which jobs still run, and what is left to do. Be exact with paths, names and errors. The task \
    itself is kept, so do not repeat it. Write only the notes.";

/// In a refusal that may be about a tool's schema. The last is all that Gemini says.
const ABOUT_TOOLS: [&str; 4] = ["tool", "function", "schema", "invalid argument"];

impl Agent {
    pub(super) async fn next_reply(&mut self, seems_full: bool) -> Result<(Reply, Stop), End> {
        let window = self.model.settings.context_window;
        if (seems_full && self.history.has_replies())
            || self.history.needs_summary(self.fixed_bytes(), window)
        {
            self.summarise().await?;
        }

        loop {
            match self.ask().await {
                // Or else one image would end this session and every resume of it.
                Err(Failure::Refused(said))
                    if said.contains("image") && self.history.drop_images(&said) => {}
                Err(Failure::Refused(said))
                    if is_about_tools(&said) && self.tools.shelve_mcp_tools() =>
                {
                    journal::warn(&format!("{said}; trying again without the MCP tools' schemas"));
                }
                // The real window is smaller than the settings say.
                Err(Failure::TooLong(_)) if self.history.has_replies() => self.summarise().await?,
                // The other APIs count less once they have discarded old reasoning.
                Ok((reply, stop)) if self.model.settings.api == Api::Chat => {
                    let Some(limit) = self.history.hidden_limit(&reply) else {
                        return Ok((reply, stop));
                    };
                    journal::warn(&format!(
                        "the server cuts prompts at about {limit} tokens; set context_window to match"
                    ));
                    self.model.settings.context_window = limit.try_into().unwrap_or(u32::MAX);
                    self.summarise().await?;
                }
                answer => return Ok(answer?),
            }
        }
    }

    async fn ask(&self) -> Result<(Reply, Stop), Failure> {
        if let Some(limit) = self.model.silent_limit {
            let tokens = self.history.likely_tokens(self.fixed_bytes());
            if tokens > limit.into() {
                return Err(Failure::TooLong(format!(
                    "they take about {tokens} tokens, and the server cuts prompts at {limit}; \
                     start it with a larger OLLAMA_CONTEXT_LENGTH"
                )));
            }
        }

        let (instructions, tools) = (&self.instructions, &self.tools.specs);
        self.model.ask(&Prompt { instructions, tools, messages: &self.history.messages }).await
    }

    fn fixed_bytes(&self) -> usize {
        self.instructions.len() + self.tools.specs_bytes()
    }

    /// As plain text, which can be cut to fit and which no provider has rules for.
    async fn summarise(&mut self) -> Result<(), End> {
        let whole = self.history.as_text();
        let window = self.model.settings.context_window as usize;
        // A server that cuts in silence gives no second try, so the text must surely fit.
        let room = if self.model.silent_limit.is_some() { window * 2 } else { window * 7 / 2 };
        let mut bytes = whole.len().min(room);

        let (reply, stop) = loop {
            let messages = &[Message::User { from: Speaker::Agentd, text: excerpt(&whole, bytes) }];
            let prompt = Prompt { instructions: SUMMARY_INSTRUCTIONS, tools: &[], messages };
            match self.model.ask(&prompt).await {
                Err(Failure::TooLong(_)) if bytes > 1000 => bytes = bytes * 2 / 3,
                answer => break answer?,
            }
        };

        let mut text = without_thinking(&reply.text).to_owned();
        if stop != Stop::Done || text.trim().is_empty() {
            text += &format!("\n\n{}", excerpt(&whole, bytes / 8));
        }
        self.add(Message::Summary { text })?;

        // The summary has taken the question's place too.
        if self.closing.is_asking() {
            self.ask_for_outcome()?;
        }
        Ok(())
    }
}

fn is_about_tools(refusal: &str) -> bool {
    let refusal = refusal.to_lowercase();
    ABOUT_TOOLS.iter().any(|sign| refusal.contains(sign))
}
