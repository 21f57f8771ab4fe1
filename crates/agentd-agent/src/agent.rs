//! One conversation: ask the model, do what it calls for, and again.

use std::rc::Rc;
use std::time::Instant;

use agentd_core::agent::{
    Api, Call, Depth, History, Message, Reply, Rut, Speaker, TRANSCRIPT_VERSION, ToolResult,
};
use agentd_core::outcome::Outcome;
use anyhow::Result;

use crate::briefing::Role;
use crate::model::{Failure, Model, Prompt, Stop};
use crate::tools::{Toolbox, excerpt, operator};
use crate::{End, Session, journal};

const MOST_FRUITLESS_REPLIES: usize = 6;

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
    rut: Rut,
}

impl Agent {
    /// `history` is that of the session which this one resumes.
    pub fn main(session: Rc<Session>, history: History) -> Result<Self> {
        Ok(Self { history, ..Self::new(session, None, &Role::default())? })
    }

    pub fn new(session: Rc<Session>, name: Option<String>, role: &Role) -> Result<Self> {
        let model = Model::new(&session, role.applied_to(&session.settings));
        Ok(Self {
            instructions: session
                .briefing
                .instructions(name.as_ref().map(|_| role), model.settings.read_only),
            tools: Toolbox::new(Rc::clone(&session), &model.settings, name.is_none())?,
            model,
            history: History::default(),
            rut: Rut::default(),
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
        let failed = |reason: String| Err(End(Outcome::WorkFailed, reason));
        // `answer` is what the output limit has cut into pieces so far.
        let (max_rounds, mut fruitless, mut answer) =
            (self.session.settings.max_rounds, 0, String::new());
        for _ in 0..max_rounds {
            self.take_news().await?;
            // A server whose context is full may just cut every reply short.
            let (reply, stop) = self.next_reply(fruitless == MOST_FRUITLESS_REPLIES / 2).await?;
            let (calls, is_empty) =
                (reply.calls.clone(), reply.calls.is_empty() && reply.text.trim().is_empty());
            answer += &reply.text;
            fruitless = if is_empty || stop == Stop::CutOff { fruitless + 1 } else { 0 };
            if stop == Stop::Refused {
                return failed(format!("The model refused to go on. {answer}"));
            } else if fruitless == MOST_FRUITLESS_REPLIES {
                return failed("The model's replies are empty or cut off; check max_output_tokens and context_window.".into());
            } else if !is_empty {
                self.add(Message::Assistant(reply))?;
            }
            self.perform(&calls).await?;
            if !calls.is_empty() {
                answer.clear();
            }
            if stop == Stop::CutOff {
                self.tell(
                    Speaker::Agentd,
                    "Your reply hit the output limit. Go on from there, in smaller steps.",
                )?;
            } else if is_empty {
                self.tell(
                    Speaker::Agentd,
                    "Your reply was empty or unreadable. Call a tool, or answer.",
                )?;
            } else if calls.is_empty() {
                self.conclude(std::mem::take(&mut answer).trim()).await?;
            }
        }
        failed(format!("The work was not done after {max_rounds} rounds, the max_rounds."))
    }

    async fn perform(&mut self, calls: &[Call]) -> Result<(), End> {
        let (start, mut round) = (Instant::now(), Vec::new());
        for call in calls {
            journal::show_call(self.name.as_deref(), call);
            let (result, end) = self.tools.run(call).await;
            round.push((call.clone(), result.clone()));
            self.add(Message::Result(result))?;
            end.map_or(Ok(()), Err)?;
        }
        let repeated = |times| format!("made the same call {times} times, with the same result.");
        match self.rut.after(round, start.elapsed()) {
            Depth::Harmless => Ok(()),
            Depth::Suspect(times) => {
                let advice =
                    "Do something else, or answer. To wait or to repeat, loop in the shell.";
                Ok(self.tell(Speaker::Agentd, &format!("You have {} {advice}", repeated(times)))?)
            }
            Depth::Stuck(times) => {
                Err(End(Outcome::WorkFailed, format!("The model {}", repeated(times))))
            }
        }
    }

    /// Ends with `answer`, unless the model gave that without knowing all that it should.
    async fn conclude(&mut self, answer: &str) -> Result<(), End> {
        self.tools.jobs.wait_for_subagents().await;
        let running = self.tools.jobs.warn_of_running();
        if !self.take_news().await? && running.is_none() {
            return Err(End(Outcome::Success, answer.into()));
        }
        journal::show(self.name.as_deref(), &format!("\n[withdrawn answer] {answer}"));
        let again = "Your last reply was not taken as final. When you are done, give your whole answer again.";
        Ok(self.tell(Speaker::Agentd, &(running.unwrap_or_default() + again))?)
    }

    fn begin(&mut self, task: String) -> Result<()> {
        self.add(Message::Start {
            version: TRANSCRIPT_VERSION,
            session_id: self.session.id,
            model: self.model.settings.model.clone(),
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
            let text = "The session has been resumed in a new container. The clone has your saved \
                        work, which lacks ignored files, huge ones and nested clones. Jobs, their \
                        output and all else are gone. Go on.";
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

    async fn next_reply(&mut self, seems_full: bool) -> Result<(Reply, Stop), End> {
        let fixed_bytes = self.instructions.len() + self.tools.specs_bytes();
        let mut is_full = seems_full && self.history.has_replies()
            || self.history.needs_summary(fixed_bytes, self.model.settings.context_window);
        loop {
            if std::mem::take(&mut is_full) {
                self.summarise().await?;
            }
            let (instructions, tools) = (&self.instructions, &self.tools.specs);
            match self
                .model
                .ask(&Prompt { instructions, tools, messages: &self.history.messages })
                .await
            {
                // Or else one image would end this session and every resume of it.
                Err(Failure::Refused(said))
                    if said.contains("image") && self.history.drop_images(&said) => {}
                // The real window is smaller than the settings say.
                Err(Failure::TooLong(_)) if self.history.has_replies() => is_full = true,
                // The other APIs count less once they have discarded old reasoning.
                Ok((reply, stop)) if self.model.settings.api == Api::Chat => {
                    let Some(limit) = self.history.hidden_limit(&reply) else {
                        return Ok((reply, stop));
                    };
                    journal::warn(&format!(
                        "the server cuts prompts at about {limit} tokens; set context_window to match"
                    ));
                    (self.model.settings.context_window, is_full) =
                        (limit.try_into().unwrap_or(u32::MAX), true);
                }
                answer => return Ok(answer?),
            }
        }
    }

    /// As plain text, which can be cut to fit and which no provider has rules for.
    async fn summarise(&mut self) -> Result<(), End> {
        let whole = self.history.as_text();
        let mut bytes = whole.len().min(self.model.settings.context_window as usize * 7 / 2);
        let text = loop {
            let messages = &[Message::User { from: Speaker::Agentd, text: excerpt(&whole, bytes) }];
            match self
                .model
                .ask(&Prompt { instructions: SUMMARY_INSTRUCTIONS, tools: &[], messages })
                .await
            {
                Err(Failure::TooLong(_)) if bytes > 1000 => bytes = bytes * 2 / 3,
                Ok((reply, Stop::Done)) if !reply.text.trim().is_empty() => break reply.text,
                answer => break format!("{}\n\n{}", answer?.0.text, excerpt(&whole, bytes / 8)),
            }
        };
        Ok(self.add(Message::Summary { text })?)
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
