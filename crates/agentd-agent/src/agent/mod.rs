//! One conversation: ask the model, do what it calls for, and again.

mod context;
mod ending;

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Instant;

use agentd_core::agent::{
    Call, Depth, History, Message, Rut, Speaker, TRANSCRIPT_VERSION, ToolResult, holds_call,
    without_thinking,
};
use agentd_core::outcome::Outcome;
use anyhow::Result;

use crate::briefing::Role;
use crate::model::{Model, Stop};
use crate::tools::{Toolbox, operator};
use crate::{End, Session, journal};
use ending::Closing;

const MOST_FRUITLESS_REPLIES: usize = 6;

const CUT_OFF: &str = "Your reply hit the output limit. Go on from there, in smaller steps.";
const EMPTY: &str = "Your reply was empty or unreadable. Call a tool, or answer.";
const CALL_AS_TEXT: &str = "Your reply was unreadable: it has a tool call as text, so nothing was \
    run. Make it a real tool call. If you only meant to quote one, put it in backticks and say so.";
const TOO_EARLY: &str = "The session goes on, because you had not seen the results of your other \
    calls. When you are done, call end_session by itself.";

pub struct Agent {
    session: Rc<Session>,
    /// The job of a subagent.
    name: Option<String>,
    model: Model,
    instructions: String,
    tools: Toolbox,
    history: History,
    rut: Rut,
    closing: Closing,
}

impl Agent {
    /// `history` is that of the session which this one resumes.
    pub async fn main(session: Rc<Session>, history: History) -> Result<Self> {
        Ok(Self { history, ..Self::new(session, None, &Role::default()).await? })
    }

    pub async fn new(session: Rc<Session>, name: Option<String>, role: &Role) -> Result<Self> {
        let model = Model::new(&session, role.applied_to(&session.settings)).await;
        Ok(Self {
            instructions: session
                .briefing
                .instructions(name.as_ref().map(|_| role), model.settings.read_only),
            tools: Toolbox::new(Rc::clone(&session), &model.settings, name.is_none())?,
            model,
            history: History::default(),
            rut: Rut::default(),
            closing: Closing::default(),
            session,
            name,
        })
    }

    pub async fn work(mut self, task: String) -> End {
        let Err(end) = self.converse(task).await;
        end
    }

    async fn converse(&mut self, task: String) -> Result<Infallible, End> {
        self.begin(task)?;

        let failed = |reason: String| Err(End::new(Outcome::WorkFailed, reason));
        let max_rounds = self.session.settings.max_rounds;
        let (mut rounds, mut fruitless) = (0, 0);
        // More than one reply's, where the output limit has cut them into pieces.
        let mut words = String::new();

        // An answer in the last round is still asked for its outcome.
        while rounds < max_rounds + u32::from(self.closing.is_asking()) {
            rounds += 1;
            if self.take_news().await? {
                self.withdraw_answer();
            }

            // A server whose context is full may just cut every reply short.
            let (reply, stop) = self.next_reply(fruitless == MOST_FRUITLESS_REPLIES / 2).await?;
            let calls = reply.calls.clone();
            let piece = without_thinking(&reply.text).to_owned();
            words += &piece;
            if stop == Stop::Refused {
                return failed(format!("The model refused to go on. {words}"));
            }
            // Providers refuse a history with an empty reply in it.
            if !calls.is_empty() || !reply.text.trim().is_empty() {
                self.add(Message::Assistant(reply))?;
            }

            let setback = match stop {
                Stop::CutOff => Some(CUT_OFF.into()),
                _ if !calls.is_empty() => None,
                Stop::Garbled(why) => {
                    words.clear();
                    Some(format!("Your tool call was unreadable, so make it again: {why}"))
                }
                _ if piece.trim().is_empty() => Some(EMPTY.into()),
                _ if holds_call(&words, &self.tools.names()) => {
                    self.show_withdrawn(&std::mem::take(&mut words));
                    Some(CALL_AS_TEXT.into())
                }
                _ => None,
            };
            fruitless = if setback.is_some() { fruitless + 1 } else { 0 };
            if fruitless == MOST_FRUITLESS_REPLIES {
                return failed(
                    "The model's replies are empty, unreadable or cut off; check max_output_tokens \
                     and context_window, and that its server can read its tool calls."
                        .into(),
                );
            }

            if !calls.is_empty() {
                self.act(&calls, std::mem::take(&mut words).trim()).await?;
            } else if setback.is_none() {
                self.after_plain_reply(std::mem::take(&mut words).trim()).await?;
            }
            if let Some(advice) = setback {
                self.tell(Speaker::Agentd, &advice)?;
            }
        }
        failed(format!("The work was not done after {max_rounds} rounds, the max_rounds."))
    }

    /// `words` are what the model said beside its calls.
    async fn act(&mut self, calls: &[Call], words: &str) -> Result<(), End> {
        let only_ends = calls.iter().all(|call| call.name == "end_session");
        if !only_ends {
            self.withdraw_answer();
        }

        let start = Instant::now();
        let (mut round, mut claim) = (Vec::new(), None);
        for call in calls {
            journal::show_call(self.name.as_deref(), call);
            let (result, stated) = self.tools.run(call).await;
            round.push((call.clone(), result.clone()));
            self.add(Message::Result(result))?;
            match stated {
                // A success may be turned down, and then every call must have had its result.
                Some(stated) if stated.outcome == Outcome::Success => claim = Some(stated),
                Some(stated) => return self.after_end_session(stated, words).await,
                None => {}
            }
        }
        let depth = self.rut.after(round, start.elapsed());

        match claim {
            Some(stated) if only_ends => self.after_end_session(stated, words).await?,
            Some(_) => self.tell(Speaker::Agentd, TOO_EARLY)?,
            None => {}
        }
        self.mind_rut(depth)
    }

    fn mind_rut(&mut self, depth: Depth) -> Result<(), End> {
        let repeated = |times| format!("made the same call {times} times, with the same result.");
        match depth {
            Depth::Harmless => Ok(()),
            Depth::Suspect(times) => {
                let advice =
                    "Do something else, or answer. To wait or to repeat, loop in the shell.";
                Ok(self.tell(Speaker::Agentd, &format!("You have {} {advice}", repeated(times)))?)
            }
            Depth::Stuck(times) => {
                Err(End::new(Outcome::WorkFailed, format!("The model {}", repeated(times))))
            }
        }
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

    fn tell(&mut self, from: Speaker, text: &str) -> Result<()> {
        self.add(Message::User { from, text: text.into() })
    }

    fn add(&mut self, message: Message) -> Result<()> {
        self.session.journal.add(self.name.as_deref(), &message)?;
        self.history.add(message);
        Ok(())
    }
}
