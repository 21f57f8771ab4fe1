//! Getting the next reply, with a prompt that the server takes and that fits the model's window.

use agentd_core::agent::{Api, Message, Reply, Speaker};

use super::closing::Closing;
use crate::console;
use crate::conversation::{Conversation, History, Memo};
use crate::end::End;
use crate::model::{Completion, Failure, Model, Prompt, Stop, without_thinking};
use crate::tools::Toolbox;

const SUMMARY_INSTRUCTIONS: &str = "You are a coding agent whose context is full. The message \
    below is your conversation so far. Write the notes from which you will carry on: what you \
    found, what you changed and where, what you ran and how it went, what the operator answered, \
    which jobs still run, and what is left to do. Be exact with paths, names and errors. The task \
    itself is kept, so do not repeat it. Write only the notes.";

/// Gathers, for one reply, what its prompt is made of.
pub struct Prompter<'a> {
    pub model: &'a mut Model,
    pub tools: &'a mut Toolbox,
    pub conversation: &'a mut Conversation,
    pub closing: &'a Closing,
}

impl Prompter<'_> {
    /// With `seems_full`, the conversation is summarised first, whatever its size.
    pub async fn next_reply(mut self, seems_full: bool) -> Result<Completion, End> {
        let window = self.model.settings().context_window;
        let is_full = self.history().needs_summary(self.fixed_bytes(), window);
        if is_full || (seems_full && self.history().has_replies()) {
            self.summarise().await?;
        }

        loop {
            match self.ask().await {
                Err(failure) => self.recover_from(failure).await?,
                Ok(completion) => match self.hidden_limit(&completion.reply) {
                    Some(limit) => self.shrink_window(limit).await?,
                    None => return Ok(completion),
                },
            }
        }
    }

    async fn ask(&mut self) -> Result<Completion, Failure> {
        if let Some(limit) = self.model.silent_limit() {
            let tokens = self.history().likely_tokens(self.fixed_bytes());
            if tokens > limit.into() {
                return Err(Failure::TooLong(format!(
                    "they take about {tokens} tokens, and the server cuts prompts at {limit}; \
                     start it with a larger OLLAMA_CONTEXT_LENGTH"
                )));
            }
        }

        let prompt = Prompt {
            instructions: &self.conversation.memory().instructions,
            tools: self.tools.specs(),
            messages: &self.conversation.history().messages,
        };
        self.model.ask(&prompt).await
    }

    /// Changes the prompt so that it is worth another try, or else gives up.
    async fn recover_from(&mut self, failure: Failure) -> Result<(), End> {
        match &failure {
            Failure::Refused(refusal) => {
                // Or else one image would end this session and every resume of it.
                if refusal.is_about_images() && self.history().has_images() {
                    let why = refusal.message.clone();
                    return Ok(self.conversation.remember(Memo::ImagesDropped { why })?);
                }
                // Masking may have changed what they sign, or another account may be in use now.
                if refusal.is_about_signatures() && self.history().has_signatures() {
                    let message = &refusal.message;
                    console::warn(&format!("{message}; trying again without the signed reasoning"));
                    return Ok(self.conversation.remember(Memo::SignaturesDropped {})?);
                }
                if refusal.is_about_tools() && self.tools.hide_mcp_tools() {
                    let message = &refusal.message;
                    console::warn(&format!(
                        "{message}; trying again without the MCP tools' schemas"
                    ));
                    return Ok(());
                }
                Err(failure.into())
            }
            // The real window is smaller than the settings say.
            Failure::TooLong(_) if self.history().has_replies() => self.summarise().await,
            _ => Err(failure.into()),
        }
    }

    /// The size at which the server has cut the prompt of `reply` without saying so.
    fn hidden_limit(&self, reply: &Reply) -> Option<u64> {
        match self.model.settings().api {
            Api::Chat => self.history().hidden_limit(reply),
            // These count less once they have discarded old reasoning.
            Api::Responses | Api::Messages => None,
        }
    }

    async fn shrink_window(&mut self, limit: u64) -> Result<(), End> {
        console::warn(&format!(
            "the server cuts prompts at about {limit} tokens; set context_window to match"
        ));
        self.model.set_context_window(limit.try_into().unwrap_or(u32::MAX));
        self.summarise().await
    }

    /// As plain text, which can be cut to fit and which no provider has rules for.
    async fn summarise(&mut self) -> Result<(), End> {
        let whole = self.history().as_text();
        let window = self.model.settings().context_window as usize;
        // A server that cuts in silence gives no second try, so the text must surely fit.
        let room = if self.model.silent_limit().is_some() { window * 2 } else { window * 7 / 2 };
        let mut bytes = whole.len().min(room);

        let Completion { reply, stop } = loop {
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

        self.conversation.add(Message::Summary { text })?;
        self.closing.repeat_open_question(self.conversation)?;
        Ok(())
    }

    fn history(&self) -> &History {
        self.conversation.history()
    }

    /// The part of a prompt that no summary makes smaller.
    fn fixed_bytes(&self) -> usize {
        self.conversation.memory().instructions.len() + self.tools.specs_bytes()
    }
}

/// At most about `bytes` of `text`, more of them from its end.
fn excerpt(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }

    let head = &text.as_bytes()[..bytes / 4];
    let tail = &text.as_bytes()[text.len() - bytes / 4 * 3..];
    String::from_utf8_lossy(&[head, b"\n[A part is left out here.]\n", tail].concat()).into_owned()
}
