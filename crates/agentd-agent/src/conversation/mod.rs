//! One agent's messages. Each goes into the transcript, onto the console and into the history.

mod history;
mod transcript;

use std::rc::Rc;

use agentd_core::agent::{Call, Message, Speaker};
use anyhow::Result;

use crate::console;
pub use history::History;
pub use transcript::Transcript;

pub struct Conversation {
    pub history: History,
    transcript: Rc<Transcript>,
    /// The id of a subagent's job.
    subagent: Option<String>,
}

impl Conversation {
    pub fn of_main_agent(transcript: Rc<Transcript>, history: History) -> Self {
        Self { history, transcript, subagent: None }
    }

    pub fn of_subagent(transcript: Rc<Transcript>, job: String) -> Self {
        Self { history: History::default(), transcript, subagent: Some(job) }
    }

    pub fn is_main(&self) -> bool {
        self.subagent.is_none()
    }

    pub fn add(&mut self, message: Message) -> Result<()> {
        self.transcript.append(self.subagent.as_deref(), &message)?;
        console::show_message(self.subagent.as_deref(), &message);
        self.history.add(message);
        Ok(())
    }

    /// Adds a message for the model.
    pub fn tell(&mut self, from: Speaker, text: &str) -> Result<()> {
        self.add(Message::User { from, text: text.into() })
    }

    pub fn show_call(&self, call: &Call) {
        console::show_call(self.subagent.as_deref(), call);
    }

    /// For a reply that looked like the answer, and is not.
    pub fn show_withdrawn(&self, answer: &str) {
        console::show(self.subagent.as_deref(), &format!("\n[withdrawn answer] {answer}"));
    }
}
