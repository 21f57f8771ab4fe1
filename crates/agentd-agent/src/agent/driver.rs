//! One conversation: ask the model, do what it calls for, and again.

use std::mem;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use agentd_core::agent::{Call, Message, Settings, Speaker};
use agentd_core::outcome::Outcome;
use anyhow::Result;

use super::closing::Closing;
use super::loop_guard::{LoopGuard, Repetition};
use super::news;
use super::opening::{self, NOT_RUN, Opening};
use super::prompter::Prompter;
use super::session::Session;
use crate::briefing::Role;
use crate::conversation::{Conversation, Memo, Progress, Setup};
use crate::end::End;
use crate::model::{Completion, Model, Stop, holds_call, without_thinking};
use crate::tools::{END_SESSION, Parked, Statement, Subagent, Subagents, Toolbox, WAIT_TASKS};
use crate::worktree::Worktree;

const MOST_FRUITLESS_REPLIES: usize = 6;

const CUT_OFF: &str = "Your reply hit the output limit. Go on from there, in smaller steps.";
const EMPTY: &str = "Your reply was empty or unreadable. Call a tool, or answer.";
const CALL_AS_TEXT: &str = "Your reply was unreadable: it has a tool call as text, so nothing was \
    run. Make it a real tool call. If you only meant to quote one, put it in backticks and say so.";
const TOO_EARLY: &str = "The session goes on, because you had not seen the results of your other \
    calls. When you are done, call end_session by itself.";
const FRUITLESS: &str = "The model's replies are empty, unreadable or cut off; check \
    max_output_tokens and context_window, and that its server can read its tool calls.";

pub struct Agent {
    session: Rc<Session>,
    model: Model,
    tools: Toolbox,
    conversation: Conversation,
    loop_guard: LoopGuard,
    closing: Closing,
    /// What the model has said and nothing has acted on yet. The output limit can cut that into
    /// several replies.
    pending_text: String,
    /// How many replies in a row have needed a correction.
    fruitless_replies: usize,
    late_note: Option<&'static str>,
}

impl Agent {
    pub async fn main(session: Rc<Session>, opening: Opening) -> Result<Self> {
        let settings = session.settings.clone();
        Self::new(session, opening, settings, Path::new(".")).await
    }

    async fn new(
        session: Rc<Session>,
        opening: Opening,
        settings: Settings,
        folder: &Path,
    ) -> Result<Self> {
        let Opening { conversation, setup, late_note } = opening;
        let (habits, specs) = setup.map(|setup| (setup.habits, setup.tools)).unzip();
        let model = session.model(settings, habits).await;

        let servers = Rc::clone(&session.servers);
        let roles = &session.briefing.roles;
        let mut tools =
            Toolbox::new(model.settings(), servers, roles, conversation.is_main(), folder)?;
        if let Some(specs) = specs {
            tools.offer_again(specs);
        }

        let progress = conversation.memory().progress.clone();
        tools.children.open = progress.children;
        Ok(Self {
            session,
            model,
            tools,
            conversation,
            loop_guard: LoopGuard::default(),
            closing: Closing { answer: progress.answer },
            pending_text: progress.pending_text,
            fruitless_replies: 0,
            late_note,
        })
    }

    pub async fn work(mut self) -> End {
        self.converse().await.unwrap_or_else(|failure| failure)
    }

    async fn converse(&mut self) -> Result<End, End> {
        if let Some(end) = self.finish_last_round().await? {
            return Ok(end);
        }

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

    /// Runs the calls that the opening has left open.
    async fn finish_last_round(&mut self) -> Result<Option<End>, End> {
        let history = self.conversation.history();
        let calls = history.unanswered();
        match history.last_reply() {
            Some(reply) if !calls.is_empty() => {
                self.pending_text = without_thinking(&reply.text).into();
                self.tools.children.is_repeating = calls[0].name == WAIT_TASKS;
                self.run_calls(&calls, false).await
            }
            _ => Ok(None),
        }
    }

    /// Notes what the messages do not tell, since the session can be stopped at any moment.
    fn take_stock(&mut self) -> Result<()> {
        self.conversation.remember(Memo::Setup(Setup {
            basis: opening::basis(&self.session.settings),
            habits: self.model.habits().clone(),
            tools: self.tools.specs().to_vec(),
        }))?;
        self.conversation.remember(Memo::Progress(Progress {
            answer: self.closing.answer.clone(),
            pending_text: self.pending_text.clone(),
            jobs: self.tools.jobs.unreported(),
            children: self.tools.children.open.clone(),
        }))
    }

    /// The call stays open. The reports of jobs that ended during the wait will follow its result.
    async fn park(&mut self) -> Result<End> {
        for report in self.tools.jobs.take_news().await {
            self.conversation.tell_in_turn(Speaker::Agentd, &report)?;
        }
        self.take_stock()?;
        Ok(End::new(Outcome::Parked, "the task waits, and goes on in a later session"))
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
            let only_ends = calls.iter().all(|call| call.name == END_SESSION);
            self.run_calls(&calls, only_ends).await?
        } else if correction.is_none() {
            let text = mem::take(&mut self.pending_text);
            let tools = &mut self.tools;
            self.closing.after_plain_reply(text.trim(), &mut self.conversation, tools).await?
        } else {
            None
        };

        if end.is_none() {
            let note = self.late_note.take_if(|_| !calls.is_empty());
            for text in correction.as_deref().into_iter().chain(note) {
                self.conversation.tell(Speaker::Agentd, text)?;
            }
        }
        Ok(end)
    }

    async fn next_reply(&mut self) -> Result<Completion, End> {
        self.take_stock()?;

        // A server whose context is full may just cut every reply short.
        let seems_full = self.fruitless_replies == MOST_FRUITLESS_REPLIES / 2;
        let prompter = Prompter {
            model: &mut self.model,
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

    /// `only_ends` says that the reply had no call but of `end_session`.
    async fn run_calls(&mut self, calls: &[Call], only_ends: bool) -> Result<Option<End>, End> {
        let text = mem::take(&mut self.pending_text);
        if !only_ends {
            self.closing.withdraw_answer(&self.conversation);
        }
        self.take_stock()?;

        let start = Instant::now();
        let mut round = Vec::new();
        let mut statement: Option<Statement> = None;
        for call in calls {
            if statement.as_ref().is_some_and(|stated| !stated.is_success()) {
                self.conversation.fail_call(call, NOT_RUN)?;
                continue;
            }

            self.conversation.show_call(call);
            let id = self.conversation.memory().lasting_id(call);
            let (result, stated) = match self.tools.run(call, id, &Spawner(&self.session)).await {
                Ok(returned) => returned,
                Err(Parked) => return Ok(Some(self.park().await?)),
            };

            self.take_stock()?;
            round.push((call.clone(), result.clone()));
            self.conversation.add(Message::Result(result))?;
            statement = stated.or(statement);
        }
        let repetition = self.loop_guard.observe(round, start.elapsed());

        match statement {
            Some(statement) if statement.is_success() && !only_ends => {
                self.conversation.tell(Speaker::Agentd, TOO_EARLY)?;
            }
            Some(statement) => {
                let tools = &mut self.tools;
                let end = self
                    .closing
                    .after_end_session(statement, text.trim(), &mut self.conversation, tools)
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

        let settings = role.applied_to(&session.settings);
        let worktree = if settings.read_only { None } else { Worktree::add(&job).await };
        let folder = worktree.as_ref().map_or(Path::new("."), Worktree::folder).to_owned();
        let instructions =
            session.briefing.for_subagent(role, settings.read_only, worktree.is_some());

        let session = Rc::clone(session);
        let work = async move {
            let mut conversation = Conversation::of_subagent(Rc::clone(&session.transcript), job);
            conversation.start(session.id, &settings.model, instructions)?;
            conversation.tell(Speaker::Task, &task)?;

            let opening = Opening { conversation, setup: None, late_note: None };
            anyhow::Ok(Agent::new(session, opening, settings, &folder).await?.work().await)
        };
        Ok(Subagent { work: Box::pin(async { work.await.unwrap_or_else(End::from) }), worktree })
    }
}
