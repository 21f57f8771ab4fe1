//! One conversation: ask the model, do what it calls for, and again.

use std::rc::Rc;

use agentd_core::agent::{History, Message, Speaker, TRANSCRIPT_VERSION, ToolResult};
use agentd_core::outcome::Outcome;
use anyhow::Result;

use crate::briefing::Role;
use crate::model::{Failure, Model, Prompt, Stop};
use crate::tools::{Toolbox, excerpt, operator};
use crate::{End, Session, journal};

const MOST_EMPTY_REPLIES: usize = 3;

const SUMMARY_INSTRUCTIONS: &str = "You are a coding agent whose context is full. The message \
    below is your conversation so far. Write the notes from which you will carry on: what you \
    found, what you changed and where, what you ran and how it went, what the operator answered, \
    which jobs still run, and what is left to do. Be exact with paths, names and errors. The task \
    itself is kept, so do not repeat it. Write only the notes.";

pub struct Agent {
    session: Rc<Session>,
    /// The job of a subagent.
    name: Option<String>,
    model: Model,
    instructions: String,
    tools: Toolbox,
    history: History,
}

impl Agent {
    /// `history` is that of the session which this one resumes.
    pub fn main(session: Rc<Session>, history: History) -> Result<Self> {
        Ok(Self { history, ..Self::new(session, None, &Role::default())? })
    }

    pub fn new(session: Rc<Session>, name: Option<String>, role: &Role) -> Result<Self> {
        let read_only = role.read_only || session.settings.read_only;
        Ok(Self {
            model: Model::new(&session, role.model.as_deref()),
            instructions: session.briefing.instructions(name.as_ref().map(|_| role), read_only),
            tools: Toolbox::new(Rc::clone(&session), name.is_none(), read_only)?,
            history: History::default(),
            session,
            name,
        })
    }

    pub async fn work(mut self, task: String) -> End {
        let Err(end) = self.converse(task).await;
        end
    }

    async fn converse(&mut self, task: String) -> Result<std::convert::Infallible, End> {
        self.begin(task)?;
        let (max_rounds, mut empty_replies) = (self.session.settings.max_rounds, 0);
        for _ in 0..max_rounds {
            self.take_news().await?;
            let (reply, stop) = self.next_reply().await?;
            let (text, calls) = (reply.text.trim().to_owned(), reply.calls.clone());
            if stop == Stop::Refused {
                return Err(End(
                    Outcome::WorkFailed,
                    format!("The model refused to go on. {text}"),
                ));
            }
            if text.is_empty() && calls.is_empty() {
                empty_replies += 1;
                if empty_replies == MOST_EMPTY_REPLIES {
                    return Err(End(
                        Outcome::WorkFailed,
                        "The model gave only empty replies.".into(),
                    ));
                }
                self.tell(Speaker::Agentd, "Your reply was empty. Call a tool, or answer.")?;
                continue;
            }
            empty_replies = 0;
            self.add(Message::Assistant(reply))?;
            for call in &calls {
                journal::show_call(self.name.as_deref(), call);
                let (result, end) = self.tools.run(call).await;
                self.add(Message::Result(result))?;
                end.map_or(Ok(()), Err)?;
            }
            if stop == Stop::CutOff {
                self.tell(
                    Speaker::Agentd,
                    "Your reply hit the output limit. Go on, in smaller steps.",
                )?;
            } else if calls.is_empty() {
                self.tools.jobs.wait_for_subagents().await;
                if !self.take_news().await? {
                    return Err(End(Outcome::Success, text));
                }
            }
        }
        let reason = format!("The work was not done after {max_rounds} rounds, the max_rounds.");
        Err(End(Outcome::WorkFailed, reason))
    }

    fn begin(&mut self, task: String) -> Result<()> {
        self.add(Message::Start {
            version: TRANSCRIPT_VERSION,
            session_id: self.session.id,
            model: self.model.name.clone(),
            instructions: self.instructions.clone(),
        })?;
        for call in self.history.unanswered() {
            let text =
                "The session ended before this call returned. It may have taken effect.".into();
            self.add(Message::Result(ToolResult {
                call_id: call.id,
                text,
                is_error: true,
                image: None,
            }))?;
        }
        if self.history.last_task().is_some() {
            let text = "The session has been resumed in a new container. The clone is as you left \
                        it, but for ignored files. Jobs, their output and all else are gone. Go on.";
            self.tell(Speaker::Agentd, text)?;
        }
        if self.history.last_task() != Some(&task) {
            self.tell(Speaker::Task, &task)?;
        }
        Ok(())
    }

    /// Says whether there was any.
    async fn take_news(&mut self) -> Result<bool> {
        let before = self.history.messages.len();
        for ended in self.tools.jobs.take_news() {
            self.tell(Speaker::Agentd, &ended)?;
        }
        if self.name.is_none() {
            for message in operator::inbox().await {
                self.tell(Speaker::Operator, &format!("The operator says: {message}"))?;
            }
        }
        Ok(self.history.messages.len() > before)
    }

    async fn next_reply(&mut self) -> Result<(agentd_core::agent::Reply, Stop), End> {
        let fixed_bytes = self.instructions.len() + self.tools.specs_bytes();
        let mut is_full =
            self.history.needs_summary(fixed_bytes, self.session.settings.context_window);
        loop {
            if is_full {
                self.summarise().await?;
            }
            let (instructions, tools) = (&self.instructions, &self.tools.specs);
            match self
                .model
                .ask(&Prompt { instructions, tools, messages: &self.history.messages })
                .await
            {
                // The real window is smaller than the settings say.
                Err(Failure::TooLong(_)) if self.history.has_replies() => is_full = true,
                answer => return Ok(answer?),
            }
        }
    }

    /// As plain text, which can be cut to fit and which no provider has rules for.
    async fn summarise(&mut self) -> Result<(), End> {
        let whole = self.history.as_text();
        let mut bytes = whole.len().min(self.session.settings.context_window as usize * 5 / 2);
        loop {
            let messages = &[Message::User { from: Speaker::Agentd, text: excerpt(&whole, bytes) }];
            match self
                .model
                .ask(&Prompt { instructions: SUMMARY_INSTRUCTIONS, tools: &[], messages })
                .await
            {
                Err(Failure::TooLong(_)) if bytes > 1000 => bytes /= 2,
                answer => {
                    let text = Some(answer?.0.text).filter(|text| !text.trim().is_empty());
                    let text = text.unwrap_or_else(|| excerpt(&whole, bytes / 8));
                    return Ok(self.add(Message::Summary { text })?);
                }
            }
        }
    }

    fn tell(&mut self, from: Speaker, text: &str) -> Result<()> {
        self.add(Message::User { from, text: text.into() })
    }

    fn add(&mut self, message: Message) -> Result<()> {
        self.session.journal.add(self.name.as_deref(), &message)?;
        self.history.add(message);
        Ok(())
    }
}
