//! Serves the socket over which a session runs `agentd tell`, `ask`, `park`, `spawn` and the rest.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::names::SessionId;
use agentd_core::summary::Summary;
use agentd_core::talk::{MAX_TEXT_BYTES, TalkEvent};
use agentd_core::task::{TaskId, Wait};
use agentd_host::net::Duplex;
use agentd_protocol::talk::{Park, Reply, Request};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, OnceCell};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::family::{Family, Spawn, WorkOfChild};
use super::output_masks::OutputMasks;
use super::slot::Slot;
use super::talk::Talk;

const MOST_CONNECTIONS: usize = 128;
const READ_DEADLINE: Duration = Duration::from_secs(10);

/// A request has up to two texts, and JSON may spend six bytes on one.
const MAX_REQUEST_BYTES: u64 = 13 * MAX_TEXT_BYTES as u64;

const NO_QUESTION: &str = "The task has parked itself until it hears from you.";

type Caller = Box<dyn Duplex>;

pub struct Callers {
    pub session: Summary,
    pub talk: Arc<Talk>,
    pub slot: Arc<Slot>,
    pub output_masks: Arc<OutputMasks>,
    pub family: Arc<dyn Family>,
    /// Set once the talk masks the credentials in the work that the session started from.
    pub masks_inherited: OnceCell<()>,
    /// Spawns take turns, since each gets what those before have left of `limits.record`.
    pub spawning: Mutex<()>,
}

impl Callers {
    /// Returns once the session has ended.
    pub async fn accept(self: Arc<Self>, mut callers: BoxStream<'static, Caller>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(caller) = callers.next(), if connections.len() < MOST_CONNECTIONS => {
                    connections.spawn(Arc::clone(&self).serve(caller));
                }
                Some(_) = connections.join_next() => {}
                () = self.talk.closed() => return,
            }
        }
    }

    async fn serve(self: Arc<Self>, mut caller: Caller) -> io::Result<()> {
        let mut line = String::new();
        let mut reader = BufReader::new((&mut caller).take(MAX_REQUEST_BYTES));
        tokio::time::timeout(READ_DEADLINE, reader.read_line(&mut line)).await??;

        let mut attachments = Vec::new();
        let reply = self.reply(&line, &mut caller, &mut attachments).await;

        caller.write_all((serde_json::to_string(&reply)? + "\n").as_bytes()).await?;
        for file in attachments {
            tokio::io::copy(&mut tokio::fs::File::from(file), &mut caller).await?;
        }
        Ok(())
    }

    async fn reply(
        &self,
        line: &str,
        caller: &mut Caller,
        attachments: &mut Vec<std::fs::File>,
    ) -> Reply {
        self.masks_inherited.get_or_try_init(|| self.mask_inherited()).await?;

        match serde_json::from_str(line) {
            Ok(Request::Tell(text)) => self.talk.tell(&text).map(|()| Vec::new()),
            Ok(Request::Ask { id, text }) => self.ask(id, &text, caller).await,
            Ok(Request::Inbox) => self.talk.read_inbox(),
            Ok(Request::Park(park)) => self.park(park).await.map(|()| Vec::new()),
            Ok(Request::Spawn { id, profile, request, title }) => {
                self.spawn(Spawn { id, profile, request, title }).await
            }
            Ok(Request::Wait { children, is_attentive }) => {
                self.wait(&children, is_attentive, caller).await
            }
            Ok(Request::Work { child }) => self.work(child, attachments).await,
            Ok(Request::Say { id, child, text }) => self.say(id, child, &text).await,
            Ok(Request::Stop { child }) => self.stop(child).await,
            Err(_) => Err("the request cannot be read".into()),
        }
    }

    async fn mask_inherited(&self) -> Result<(), String> {
        let secrets = self.family.inherited_secrets(self.session.session_id).await?;
        self.talk.also_mask(secrets.possible);
        Ok(())
    }

    /// This is what passes the reasons to withhold that session's work on to this one's. The job
    /// may get the work only afterwards, when its credentials are masked.
    async fn note_taken(&self, session_id: SessionId) -> Result<(), String> {
        self.talk.note(TalkEvent::TookWork { session_id })?;

        let secrets = self.family.inherited_secrets(self.session.session_id).await?;
        self.talk.also_mask(secrets.possible);
        self.output_masks.add(secrets.for_init).await;
        Ok(())
    }

    async fn ask(&self, id: Uuid, text: &str, asker: &mut Caller) -> Reply {
        self.talk.ask(id, text).await?;
        match self.rest_until(self.talk.answer_to(id), asker).await {
            Some(answer) => Ok(answer.into_iter().collect()),
            None => self.talk.withdraw(id).map(|()| Vec::new()),
        }
    }

    /// The session may give up its slot meanwhile. `None` if the caller has gone first.
    async fn rest_until<T>(
        &self,
        event: impl Future<Output = T>,
        caller: &mut Caller,
    ) -> Option<T> {
        let resting = async {
            let waiter = self.slot.begin_waiting();
            let value = event.await;
            waiter.finish().await;
            value
        };
        tokio::select! {
            value = resting => Some(value),
            _ = caller.read_u8() => None,
        }
    }

    async fn park(&self, park: Park) -> Result<(), String> {
        let awaits = match park {
            Park::Ask { id, text } => return self.talk.park_with_question(id, &text),
            Park::Until(until) => Wait::Time { until },
            Park::Children(names) if names.is_empty() => {
                match self.family.open_children(&self.session).await? {
                    tasks if tasks.is_empty() => Wait::Answer { question: NO_QUESTION.into() },
                    tasks => Wait::Children { tasks },
                }
            }
            Park::Children(names) => {
                Wait::Children { tasks: self.family.find(&self.session, &names).await? }
            }
        };
        self.talk.note(TalkEvent::Park { awaits })
    }

    async fn spawn(&self, spawn: Spawn) -> Reply {
        let request = self.talk.checked(&spawn.request)?;
        let title = spawn.title.as_deref().map(|title| self.talk.checked(title)).transpose()?;
        let spawn = Spawn { request, title, ..spawn };
        let _turn = self.spawning.lock().await;
        let child = self.family.spawn(&self.session, spawn, &self.talk.masker()).await?;

        // The child exists, so its parent must hear of it even if the record cannot.
        let task_id = child.task_id();
        let _ = self.talk.note(TalkEvent::Spawned { task_id, profile: child.profile });
        Ok(vec![task_id.to_string()])
    }

    async fn wait(&self, names: &[String], is_attentive: bool, caller: &mut Caller) -> Reply {
        let children = self.family.find(&self.session, names).await?;
        let waiting = self.family.wait(&self.session, &children, is_attentive);
        let Some(waited) = self.rest_until(waiting, caller).await else { return Ok(Vec::new()) };
        waited?;

        let news = self.family.news(&self.session, &children, is_attentive).await?;
        // No `Work` follows for a child that has all of it in its kept checkout.
        for rest in news.iter().filter(|it| !it.has_work).filter_map(|it| it.left_behind.as_ref()) {
            self.note_taken(rest.session_id).await?;
        }
        Ok(news.iter().map(to_json).collect())
    }

    async fn work(&self, name: String, attachments: &mut Vec<std::fs::File>) -> Reply {
        let WorkOfChild { session_id, description, files } =
            self.family.work(self.child(name).await?).await?;
        self.note_taken(session_id).await?;
        attachments.extend(files);
        Ok(vec![to_json(&description)])
    }

    async fn say(&self, id: Uuid, name: String, text: &str) -> Reply {
        let task_id = self.child(name).await?;
        let text = self.talk.checked(text)?;
        self.talk.note(TalkEvent::ToldChild { task_id, text: text.clone() })?;
        Ok(vec![self.family.say(&self.session, task_id, id, text).await?])
    }

    async fn stop(&self, name: String) -> Reply {
        let task_id = self.child(name).await?;
        self.talk.note(TalkEvent::StoppedChild { task_id })?;
        self.family.stop(task_id).await?;
        Ok(Vec::new())
    }

    async fn child(&self, name: String) -> Result<TaskId, String> {
        Ok(self.family.find(&self.session, &[name]).await?[0])
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}
