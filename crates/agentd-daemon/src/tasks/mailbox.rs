//! Takes a message to a task, wherever that stands.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::lifecycle::Phase;
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::sequel::{self, Hold};
use agentd_core::summary::Summary;
use agentd_core::talk::{Conversation, Message, Say, check_text};
use agentd_core::task::{Cause, TaskId, TaskState, Wait, Wake};
use agentd_host::blocking;
use agentd_protocol::api::Said;
use anyhow::Context;
use uuid::Uuid;

use super::history::{History, state_of};
use super::restarter::Restarter;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::credentials;
use crate::live::{Live, LiveSessions, TaskEvents};
use crate::queue::{Intake, Turn};
use crate::refusal::Refusal;
use crate::store::ledger::{Change, Entry, Ledger};
use crate::store::mailboxes::Mailboxes;
use crate::store::records::Records;

const MAX_UNDELIVERED: usize = 1000;

/// How long to wait for a session that is being adopted or sealed.
const PATIENCE: Duration = Duration::from_secs(120);

/// A message is repeated soon, so only the last sessions are searched for it.
const SESSIONS_SEARCHED: usize = 4;

pub struct Mailbox {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub records: Arc<Records>,
    pub mailboxes: Arc<Mailboxes>,
    pub live: Arc<LiveSessions>,
    pub events: Arc<TaskEvents>,
    pub intake: Arc<Intake>,
    pub restarter: Arc<Restarter>,
}

enum Attempt {
    Done(Said),
    /// The session is between two states in which it could take the message.
    NotNow(Arc<Live>),
}

impl Mailbox {
    /// From a person.
    pub async fn say(&self, task: TaskId, say: Say, uid: u32) -> Result<Said, Refusal> {
        self.send(task, &say, message_of(&say, uid, None)).await
    }

    pub async fn say_as_parent(
        &self,
        task: TaskId,
        say: Say,
        parent: TaskId,
    ) -> Result<Said, Refusal> {
        self.send(task, &say, message_of(&say, own_uid(), Some(parent))).await
    }

    /// Leaves a line about `child` in the inbox of its parent, whose latest session is `parent`.
    pub fn mention(
        &self,
        parent: &Entry,
        child: TaskId,
        id: Uuid,
        text: String,
    ) -> anyhow::Result<()> {
        let say = Say { text, message_id: Some(id), ..Say::default() };
        self.store(parent, Message { is_aside: true, ..message_of(&say, own_uid(), Some(child)) })
    }

    async fn send(&self, task: TaskId, say: &Say, mut message: Message) -> Result<Said, Refusal> {
        check_text(&say.text).map_err(Refusal::Invalid)?;
        let latest = History::read(&self.ledger, task).await?.latest().clone();
        // A running session's talk knows its own values better.
        if latest.phase != Phase::Running {
            message.text = self.masked(&latest.summary, &message.text).await;
        }

        loop {
            match self.attempt(task, say, message.clone()).await? {
                Attempt::Done(said) => {
                    self.events.note(task);
                    return Ok(said);
                }
                Attempt::NotNow(live) => {
                    until_it_can_listen(&live).await?;
                    message.text = self.masked(&latest.summary, &message.text).await;
                }
            }
        }
    }

    async fn attempt(&self, task: TaskId, say: &Say, message: Message) -> Result<Attempt, Refusal> {
        let turn = self.intake.turn().await;
        let history = History::read(&self.ledger, task).await?;
        if say.message_id.is_some()
            && let Some(said) = self.find_repeated(&history, message.id).await
        {
            return Ok(Attempt::Done(said));
        }

        let latest = history.latest();
        let question = latest.hold.as_ref().and_then(Hold::question);
        let answers = || say.answers(question.into_iter()).map_err(Refusal::Invalid);
        let said = match (&latest.phase, latest.wait()) {
            (Phase::Sealed, _) => {
                answers()?;
                self.wake_ended(turn, &history, message).await?
            }
            (Phase::Queued | Phase::Preparing, None | Some(Wait::Predecessors { .. })) => {
                answers()?;
                self.leave_for_later(latest, message)?
            }
            (_, Some(_)) => {
                let question = answers()?.map(|(_, text)| text.to_owned());
                self.wake_parked(turn, latest.clone(), message, question).await?
            }
            (_, None) => return self.pass_to_session(latest, say, message),
        };
        Ok(Attempt::Done(said))
    }

    fn pass_to_session(
        &self,
        entry: &Entry,
        say: &Say,
        message: Message,
    ) -> Result<Attempt, Refusal> {
        // Without one, it has been sealed this moment.
        let live = self.live.get(entry.summary.session_id).unwrap_or_else(Live::sealed);
        let Some(talk) = live.status().talk else { return Ok(Attempt::NotNow(live)) };

        match talk.say(say, message) {
            Ok(answers) => Ok(Attempt::Done(Said { answers, woke: None })),
            Err(problem) if talk.is_open() => Err(Refusal::Invalid(problem)),
            Err(_) => Ok(Attempt::NotNow(live)),
        }
    }

    fn leave_for_later(&self, entry: &Entry, message: Message) -> Result<Said, Refusal> {
        let task = entry.summary.task_id();
        if self.mailboxes.read(task)?.len() >= MAX_UNDELIVERED {
            return Err(Refusal::TooMany(format!(
                "the task has {MAX_UNDELIVERED} messages that it has not read; wait until it runs"
            )));
        }
        self.store(entry, message)?;
        Ok(Said { answers: None, woke: None })
    }

    /// The session `entry` gets it now if it listens, and else when it does.
    fn store(&self, entry: &Entry, message: Message) -> anyhow::Result<()> {
        self.mailboxes.add(entry.summary.task_id(), vec![message])?;
        if let Some(talk) = self.live.get(entry.summary.session_id).and_then(|it| it.status().talk)
        {
            talk.collect_mail(&self.mailboxes);
        }
        Ok(())
    }

    /// What a person asks for starts afresh. A parent has to make do with what is left.
    async fn allow_wake(&self, next: &mut Summary, message: &Message) -> Result<(), Refusal> {
        next.task.is_under_way = true;
        let Some(parent) = message.from else {
            sequel::start_afresh(next, now());
            return Ok(());
        };

        let parent = History::read(&self.ledger, parent).await?.latest().summary.session_id;
        if self.live.is_stopping(parent) {
            return Err(Refusal::Invalid("the task is being stopped".into()));
        }
        sequel::check_allowance(next).map_err(Refusal::Invalid)
    }

    async fn wake_parked(
        &self,
        turn: Turn,
        mut held: Entry,
        message: Message,
        question: Option<String>,
    ) -> Result<Said, Refusal> {
        let summary = &mut held.summary;
        self.allow_wake(summary, &message).await?;
        let cause = if question.is_some() { Cause::Answer } else { Cause::Message };
        let wake = Wake { cause, text: message.text, message_id: Some(message.id) };
        summary.task.wake = Some(wake.after(summary.task.wake.take()));

        let woke = Some(summary.session_id);
        self.intake.release(turn, vec![held], Change::default()).await?;
        Ok(Said { answers: question, woke })
    }

    async fn wake_ended(
        &self,
        turn: Turn,
        history: &History,
        message: Message,
    ) -> Result<Said, Refusal> {
        if message.from.is_some() && state_of(history.latest()) == TaskState::Cancelled {
            return Err(Refusal::Invalid("that task has been stopped; spawn a new one".into()));
        }

        let mut summary = sequel::next(&history.latest().summary, SessionId::new_v4(), now());
        self.allow_wake(&mut summary, &message).await?;
        let wake = Wake { cause: Cause::Message, text: message.text, message_id: Some(message.id) };
        summary.task.wake = Some(wake.after(summary.task.wake.take()));

        let entry = self.restarter.carry_on(turn, history, summary).await?;
        Ok(Said { answers: None, woke: Some(entry.summary.session_id) })
    }

    async fn find_repeated(&self, history: &History, id: Uuid) -> Option<Said> {
        let summaries = history.sessions().iter().map(|entry| &entry.summary);
        let was_woken_by_it =
            |it: &&Summary| it.task.wake.as_ref().is_some_and(|wake| wake.message_id == Some(id));
        if let Some(woken) = summaries.clone().find(was_woken_by_it) {
            return Some(Said { answers: None, woke: Some(woken.session_id) });
        }

        let records: Vec<_> =
            summaries.rev().take(SESSIONS_SEARCHED).map(|it| self.records.of(it)).collect();
        let has_it =
            move || records.iter().any(|it| Conversation::recall(it.logged()).has_message(id));
        blocking(has_it).await.then_some(Said { answers: None, woke: None })
    }

    /// A credential that cannot be read now is one that the next session will not get either.
    pub(super) async fn masked(&self, summary: &Summary, text: &str) -> String {
        let config = self.config.get();
        let Ok(profile) = config.profile(summary.profile.as_str()) else { return text.into() };

        let mut secrets = Vec::from_iter(credentials::repo_token(profile, &summary.repo_url));
        for credential in &profile.credentials {
            secrets.extend(credentials::read(credential, &config.folder).await);
        }
        Masker::new(&secrets).text(text)
    }
}

fn message_of(say: &Say, uid: u32, from: Option<TaskId>) -> Message {
    let id = say.message_id.unwrap_or_else(Uuid::new_v4);
    Message {
        text: say.text.clone(),
        uid,
        answers: None,
        id,
        from,
        to_inbox: say.to_inbox,
        is_aside: false,
    }
}

pub fn own_uid() -> u32 {
    nix::unistd::getuid().as_raw()
}

async fn until_it_can_listen(live: &Live) -> anyhow::Result<()> {
    let mut status = live.subscribe();
    let can_listen = status.wait_for(|status| {
        status.is_sealed || status.talk.as_ref().is_some_and(|talk| talk.is_open())
    });
    let waited = tokio::time::timeout(PATIENCE, can_listen).await;
    waited.map(drop).context("the session can take no message at present; try again later")
}
