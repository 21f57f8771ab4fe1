//! One agent's messages. Each goes into the transcript, onto the console and into the memory.

mod history;
mod memory;
mod transcript;

use std::rc::Rc;

use agentd_core::agent::{Call, Message, Speaker, TRANSCRIPT_VERSION, ToolResult};
use agentd_core::names::SessionId;
use anyhow::Result;

use crate::console;
pub use history::History;
pub use memory::{Memo, Memory, Progress, Setup};
pub use transcript::Transcript;

pub struct Conversation {
    memory: Memory,
    transcript: Rc<Transcript>,
    /// The id of a subagent's job.
    subagent: Option<String>,
}

impl Conversation {
    pub fn of_main_agent(transcript: Rc<Transcript>, memory: Memory) -> Self {
        Self { memory, transcript, subagent: None }
    }

    pub fn of_subagent(transcript: Rc<Transcript>, job: String) -> Self {
        Self { memory: Memory::default(), transcript, subagent: Some(job) }
    }

    pub fn is_main(&self) -> bool {
        self.subagent.is_none()
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn history(&self) -> &History {
        &self.memory.history
    }

    pub fn remember(&mut self, memo: Memo) -> Result<()> {
        if self.is_main() && !self.memory.knows(&memo) {
            self.transcript.append_memo(&memo)?;
        }
        self.memory.apply(memo);
        Ok(())
    }

    pub fn start(
        &mut self,
        session_id: SessionId,
        model: &str,
        instructions: String,
    ) -> Result<()> {
        let model = model.into();
        self.add(Message::Start { version: TRANSCRIPT_VERSION, session_id, model, instructions })
    }

    pub fn add(&mut self, message: Message) -> Result<()> {
        self.transcript.append(self.subagent.as_deref(), &message)?;
        console::show_message(self.subagent.as_deref(), &message);
        self.memory.add(message);
        Ok(())
    }

    /// Adds a message for the model.
    pub fn tell(&mut self, from: Speaker, text: &str) -> Result<()> {
        self.add(Message::User { from, text: text.into() })
    }

    /// Tells the model once every call has its result, which may be in a later session.
    pub fn tell_in_turn(&mut self, from: Speaker, text: &str) -> Result<()> {
        if self.memory.queued.is_empty() && self.history().unanswered().is_empty() {
            return self.tell(from, text);
        }
        self.remember(Memo::Queued { from, text: text.into() })
    }

    /// Says whether anything was queued.
    pub fn tell_queued(&mut self) -> Result<bool> {
        let queued = self.memory.queued.clone();
        for (from, text) in &queued {
            self.tell(*from, text)?;
        }
        Ok(!queued.is_empty())
    }

    /// For a call that has no result of its own.
    pub fn fail_call(&mut self, call: &Call, why: &str) -> Result<()> {
        let call_id = call.id.clone();
        self.add(Message::Result(ToolResult {
            call_id,
            text: why.into(),
            is_error: true,
            image: None,
        }))
    }

    pub fn show_call(&self, call: &Call) {
        console::show_call(self.subagent.as_deref(), call);
    }

    /// For a reply that looked like the answer, and is not.
    pub fn show_withdrawn(&self, answer: &str) {
        console::show(self.subagent.as_deref(), &format!("\n[withdrawn answer] {answer}"));
    }
}
