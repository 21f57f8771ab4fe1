//! One conversation: ask the model, do what it calls for, and again.

use std::mem;
use std::rc::Rc;
use std::time::Instant;

use agentd_core::agent::{Call, Message, Speaker, TRANSCRIPT_VERSION, ToolResult};
use agentd_core::outcome::Outcome;
use anyhow::Result;

use super::closing::Closing;
use super::loop_guard::{LoopGuard, Repetition};
use super::news;
use super::prompter::Prompter;
use super::session::Session;
use crate::briefing::Role;
use crate::conversation::{Conversation, History};
use crate::end::End;
use crate::model::{Completion, Model, Stop, holds_call, without_thinking};
use crate::tools::{END_SESSION, Subagent, Subagents, Toolbox};

const MOST_FRUITLESS_REPLIES: usize = 6;

const CUT_OFF: &str = "Your reply hit the output limit. Go on from there, in smaller steps.";
const EMPTY: &str = "Your reply was empty or unreadable. Call a tool, or answer.";
const CALL_AS_TEXT: &str = "Your reply was unreadable: it has a tool call as text, so nothing was \
    run. Make it a real tool call. If you only meant to quote one, put it in backticks and say so.";
const TOO_EARLY: &str = "The session goes on, because you had not seen the results of your other \
    calls. When you are done, call end_session by itself.";
const FRUITLESS: &str = "The model's replies are empty, unreadable or cut off; check \
    max_output_tokens and context_window, and that its server can read its tool calls.";
const INTERRUPTED_CALL: &str =
    "The session ended before this call returned. It may have taken effect.";
const RESUMED: &str = "The session has been resumed in a new container. The clone has your saved \
    work, which lacks ignored files, huge ones and nested clones. Jobs, their output and all else \
    are gone. Go on.";

pub struct Agent {
    session: Rc<Session>,
    model: Model,
    instructions: String,
    tools: Toolbox,
    conversation: Conversation,
    loop_guard: LoopGuard,
    closing: Closing,
    /// What the model has said and nothing has acted on yet. The output limit can cut that into
    /// several replies.
    pending_text: String,
    /// How many replies in a row have needed a correction.
    fruitless_replies: usize,
}

impl Agent {
    /// `history` is that of the session which this one resumes.
    pub async fn main(session: Rc<Session>, history: History) -> Result<Self> {
        let conversation = Conversation::of_main_agent(Rc::clone(&session.transcript), history);
        Self::new(session, conversation, &Role::default()).await
    }

    async fn new(session: Rc<Session>, conversation: Conversation, role: &Role) -> Result<Self> {
        let model = session.model(role.applied_to(&session.settings)).await;
        let settings = model.settings();
        let briefing = &session.briefing;

        let is_main = conversation.is_main();
        let instructions = if is_main {
            briefing.for_main_agent(settings.read_only)
        } else {
            briefing.for_subagent(role, settings.read_only)
        };
        let tools = Toolbox::new(settings, Rc::clone(&session.servers), &briefing.roles, is_main)?;

        Ok(Self {
            session,
            model,
            instructions,
            tools,
            conversation,
            loop_guard: LoopGuard::default(),
            closing: Closing::default(),
            pending_text: String::new(),
            fruitless_replies: 0,
        })
    }

    pub async fn work(mut self, task: String) -> End {
        self.converse(&task).await.unwrap_or_else(|failure| failure)
    }

    async fn converse(&mut self, task: &str) -> Result<End, End> {
        self.begin(task)?;

        let max_rounds = self.session.settings.max_rounds;
        let mut rounds = 0;
        // An answer in the last round is still asked for its outcome.
        while rounds < max_rounds + u32::from(self.closing.is_asking()) {
            rounds += 1;
            if let Some(end) = self.round().await? {
                return Ok(end);
            }
        }
        Err(failed(format!("The work was not done after {max_rounds} rounds, the max_rounds.")))
    }

    fn begin(&mut self, task: &str) -> Result<()> {
        let conversation = &mut self.conversation;
        conversation.add(Message::Start {
            version: TRANSCRIPT_VERSION,
            session_id: self.session.id,
            model: self.model.settings().model.clone(),
            instructions: self.instructions.clone(),
        })?;

        for call in conversation.history.unanswered() {
            conversation.add(Message::Result(ToolResult {
                call_id: call.id,
                text: INTERRUPTED_CALL.into(),
                is_error: true,
                image: None,
            }))?;
        }

        if conversation.history.last_task().is_some() {
            conversation.tell(Speaker::Agentd, RESUMED)?;
        }
        if conversation.history.last_task() != Some(task) {
            conversation.tell(Speaker::Task, task)?;
        }
        Ok(())
    }

    /// One reply, and what follows from it. Returns the end if the model has brought it about.
    async fn round(&mut self) -> Result<Option<End>, End> {
        if news::deliver(&mut self.conversation, &mut self.tools.jobs).await? {
            self.closing.withdraw_answer(&self.conversation);
        }

        let Completion { reply, stop } = self.next_reply().await?;
        let calls = reply.calls.clone();
        let text = without_thinking(&reply.text).to_owned();
        self.pending_text += &text;
        if stop == Stop::Refused {
            return Err(failed(format!("The model refused to go on. {}", self.pending_text)));
        }

        // Providers refuse a history with an empty reply in it.
        if !calls.is_empty() || !reply.text.trim().is_empty() {
            self.conversation.add(Message::Assistant(reply))?;
        }

        let correction = self.correction(stop, &text, &calls);
        self.fruitless_replies = if correction.is_some() { self.fruitless_replies + 1 } else { 0 };
        if self.fruitless_replies == MOST_FRUITLESS_REPLIES {
            return Err(failed(FRUITLESS));
        }

        let end = if !calls.is_empty() {
            self.run_calls(&calls).await?
        } else if correction.is_none() {
            let text = mem::take(&mut self.pending_text);
            let jobs = &mut self.tools.jobs;
            self.closing.after_plain_reply(text.trim(), &mut self.conversation, jobs).await?
        } else {
            None
        };

        if end.is_none()
            && let Some(correction) = correction
        {
            self.conversation.tell(Speaker::Agentd, &correction)?;
        }
        Ok(end)
    }

    async fn next_reply(&mut self) -> Result<Completion, End> {
        // A server whose context is full may just cut every reply short.
        let seems_full = self.fruitless_replies == MOST_FRUITLESS_REPLIES / 2;
        let prompter = Prompter {
            model: &mut self.model,
            instructions: &self.instructions,
            tools: &mut self.tools,
            conversation: &mut self.conversation,
            closing: &self.closing,
        };
        prompter.next_reply(seems_full).await
    }

    /// What the model must be told if its reply is not whole. Drops text that cannot be an answer.
    fn correction(&mut self, stop: Stop, text: &str, calls: &[Call]) -> Option<String> {
        if stop == Stop::CutOff {
            return Some(CUT_OFF.into());
        }
        if !calls.is_empty() {
            return None;
        }

        if let Stop::Garbled(why) = stop {
            self.pending_text.clear();
            return Some(format!("Your tool call was unreadable, so make it again: {why}"));
        }
        if text.trim().is_empty() {
            return Some(EMPTY.into());
        }
        if holds_call(&self.pending_text, &self.tools.names()) {
            self.conversation.show_withdrawn(&self.pending_text);
            self.pending_text.clear();
            return Some(CALL_AS_TEXT.into());
        }
        None
    }

    async fn run_calls(&mut self, calls: &[Call]) -> Result<Option<End>, End> {
        let text = mem::take(&mut self.pending_text);
        let only_ends = calls.iter().all(|call| call.name == END_SESSION);
        if !only_ends {
            self.closing.withdraw_answer(&self.conversation);
        }

        let start = Instant::now();
        let mut round = Vec::new();
        let mut statement = None;
        for call in calls {
            self.conversation.show_call(call);
            let (result, stated) = self.tools.run(call, &Spawner(&self.session)).await;
            round.push((call.clone(), result.clone()));
            self.conversation.add(Message::Result(result))?;

            // A success may be turned down, and then every call must have had its result.
            let gives_up = stated.as_ref().is_some_and(|stated| !stated.is_success());
            statement = stated.or(statement);
            if gives_up {
                break;
            }
        }
        let repetition = self.loop_guard.observe(round, start.elapsed());

        match statement {
            Some(statement) if statement.is_success() && !only_ends => {
                self.conversation.tell(Speaker::Agentd, TOO_EARLY)?;
            }
            Some(statement) => {
                let jobs = &mut self.tools.jobs;
                let end = self
                    .closing
                    .after_end_session(statement, text.trim(), &mut self.conversation, jobs)
                    .await?;
                if end.is_some() {
                    return Ok(end);
                }
            }
            None => {}
        }

        self.react_to(repetition)?;
        Ok(None)
    }

    fn react_to(&mut self, repetition: Repetition) -> Result<(), End> {
        let repeated = |times| format!("made the same call {times} times, with the same result.");
        match repetition {
            Repetition::Harmless => Ok(()),
            Repetition::Suspect { times } => {
                let advice =
                    "Do something else, or answer. To wait or to repeat, loop in the shell.";
                let warning = format!("You have {} {advice}", repeated(times));
                Ok(self.conversation.tell(Speaker::Agentd, &warning)?)
            }
            Repetition::Stuck { times } => Err(failed(format!("The model {}", repeated(times)))),
        }
    }
}

fn failed(reason: impl Into<String>) -> End {
    End::new(Outcome::WorkFailed, reason)
}

/// Makes subagents for the `delegate` tool.
struct Spawner<'a>(&'a Rc<Session>);

impl Subagents for Spawner<'_> {
    async fn create(&self, job: String, role: Option<&str>, task: String) -> Result<Subagent> {
        let session = self.0;
        let role = match role {
            Some(name) => session.briefing.role(name)?,
            None => &Role::default(),
        };

        let conversation = Conversation::of_subagent(Rc::clone(&session.transcript), job);
        let agent = Agent::new(Rc::clone(session), conversation, role).await?;
        Ok(Box::pin(agent.work(task)))
    }
}
