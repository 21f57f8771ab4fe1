//! The daemon's side of `agentd tell`, `ask`, `inbox` and `say`.

use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use agentd_audit::Record;
use agentd_core::mask::Masker;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::notice::Occasion;
use agentd_core::talk::{Conversation, MAX_TEXT_BYTES, Say, TalkEvent, check_text};
use agentd_gateway::SessionGateway;
use agentd_protocol::talk::{Reply, Request};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use uuid::Uuid;

use super::{Live, Session};
use crate::{Daemon, now};

const MOST_CONNECTIONS: usize = 64;
const READ_DEADLINE: Duration = Duration::from_secs(10);

pub struct Talk {
    daemon: Arc<Daemon>,
    live: Weak<Live>,
    session_id: SessionId,
    profile: ProfileName,
    record: Record,
    passage: Arc<SessionGateway>,
    last_sign_of_life: Arc<Mutex<Instant>>,
    /// `None` once the session has ended, so that nothing is written to a record being sealed.
    conversation: watch::Sender<Option<Conversation>>,
}

impl Session {
    pub(super) fn open_talk(
        &self,
        listener: std::os::unix::net::UnixListener,
        passage: Arc<SessionGateway>,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (listener, mut conversation) =
            (UnixListener::from_std(listener)?, Conversation::default());
        self.record.logged().for_each(|event| conversation.add(event));
        let talk = Arc::new(Talk {
            daemon: Arc::clone(&self.daemon),
            live: Arc::downgrade(&self.live),
            session_id: self.id(),
            profile: self.entry.summary.profile.clone(),
            record: self.record.clone(),
            passage,
            last_sign_of_life: Arc::clone(&self.last_sign_of_life),
            conversation: watch::Sender::new(Some(conversation)),
        });
        self.close_talk();
        self.live.status.send_modify(|status| status.talk = Some(Arc::clone(&talk)));
        tokio::spawn(talk.accept(listener));
        Ok(())
    }

    pub(super) fn close_talk(&self) {
        let talk = self.live.status.borrow().talk.clone();
        talk.inspect(|talk| drop(talk.conversation.send_replace(None)));
    }
}

impl Talk {
    /// It knows every value that the session's credentials have had so far.
    pub fn masker(&self) -> Masker {
        self.passage.keys.masker()
    }

    pub fn is_open(&self) -> bool {
        self.conversation.borrow().is_some()
    }

    /// Those that wait, oldest first, with their ids.
    pub fn questions(&self) -> Vec<(Uuid, String)> {
        let conversation = self.conversation.borrow();
        conversation.iter().flat_map(|conversation| conversation.questions.clone()).collect()
    }

    /// Returns the question that it answers, if any.
    pub fn say(&self, say: Say, uid: u32) -> Result<Option<String>, String> {
        check_text(&say.text)?;
        self.change(|conversation| {
            let (answers, question) = conversation.answered_by(&say)?.cloned().unzip();
            let text = self.masker().text(&say.text);
            self.record(conversation, TalkEvent::Message { text, uid, answers })?;
            Ok(question)
        })
    }

    pub fn note_shell(&self, uid: u32) -> Result<(), String> {
        self.change(|_| {
            self.record
                .log(now(), serde_json::json!({ "event": "shell", "uid": uid }))
                .map_err(|error| error.to_string())
        })
    }

    pub(super) fn note_stall(&self, text: String) {
        let mut is_first = false;
        self.conversation.send_if_modified(|conversation| {
            let conversation =
                conversation.as_mut().filter(|conversation| !conversation.has_stalled);
            is_first = conversation
                .is_some_and(|conversation| self.record(conversation, TalkEvent::Stalled).is_ok());
            false
        });
        if is_first {
            self.announce(Occasion::Stalled, text);
        }
    }

    fn change<T>(
        &self,
        change: impl FnOnce(&mut Conversation) -> Result<T, String>,
    ) -> Result<T, String> {
        *self.last_sign_of_life.lock().unwrap() = Instant::now();
        let mut result = Err("the session has ended".to_owned());
        self.conversation.send_modify(|conversation| {
            if let Some(conversation) = conversation {
                result = change(conversation);
            }
        });
        result
    }

    fn record(&self, conversation: &mut Conversation, event: TalkEvent) -> Result<(), String> {
        self.record
            .log(now(), &event)
            .map_err(|error| format!("cannot write to the record: {error}"))?;
        conversation.add(event);
        Ok(())
    }

    fn announce(&self, occasion: Occasion, text: String) {
        tracing::info!(
            event = format!("session.{occasion}"), session_id = %self.session_id,
            profile = %self.profile, text = ?text, "a session wants attention"
        );
        self.live
            .upgrade()
            .inspect(|live| live.report(agentd_core::text::shorten(&text, 2000).into()));
        self.daemon.announce(self.session_id, occasion, text);
    }

    async fn accept(self: Arc<Self>, listener: UnixListener) {
        let (mut connections, mut conversation) = (JoinSet::new(), self.conversation.subscribe());
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(Arc::clone(&self).serve(stream))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(_) = connections.join_next() => {}
                () = async { drop(conversation.wait_for(Option::is_none).await) } => return,
            }
        }
    }

    async fn serve(self: Arc<Self>, mut stream: UnixStream) -> io::Result<()> {
        // JSON may spend six bytes on one.
        let (mut line, mut reader) =
            (String::new(), BufReader::new((&mut stream).take(7 * MAX_TEXT_BYTES as u64)));
        tokio::time::timeout(READ_DEADLINE, reader.read_line(&mut line)).await??;
        let reply = match serde_json::from_str(&line) {
            Ok(request) => self.answer(request, &mut stream).await,
            Err(_) => Err("the request cannot be read".into()),
        };
        stream.write_all((serde_json::to_string(&reply)? + "\n").as_bytes()).await
    }

    async fn answer(&self, request: Request, asker: &mut UnixStream) -> Reply {
        let speak = |text: &str, event: &dyn Fn(String) -> TalkEvent| {
            check_text(text)?;
            let text = self.masker().text(text);
            self.change(|conversation| {
                conversation
                    .take_turn(now())
                    .and_then(|()| self.record(conversation, event(text.clone())))
            })?;
            Ok::<_, String>(text)
        };
        match request {
            Request::Tell(text) => {
                self.announce(
                    Occasion::Note,
                    format!(
                        "the session says: {}",
                        speak(&text, &|text| TalkEvent::Note { text })?
                    ),
                );
                Ok(Vec::new())
            }
            Request::Inbox => self.change(|conversation| match conversation.unread.clone() {
                unread if unread.is_empty() => Ok(unread),
                unread => self.record(conversation, TalkEvent::InboxRead).map(|()| unread),
            }),
            Request::Ask { id, text } => {
                if !self.change(|conversation| Ok(conversation.knows(id)))? {
                    let text = speak(&text, &|text| TalkEvent::Question { id, text })?;
                    self.announce(
                        Occasion::Question,
                        format!(
                            "the session asks (agentd say {:.8} TEXT answers): {text}",
                            self.session_id.to_string()
                        ),
                    );
                }
                let mut conversation = self.conversation.subscribe();
                let answer_in = |conversation: &Option<Conversation>| {
                    conversation.as_ref()?.answers.get(&id).cloned()
                };
                let answered = async {
                    answer_in(&*conversation.wait_for(|now| answer_in(now).is_some()).await.ok()?)
                };
                tokio::select! {
                    answer = answered => Ok(answer.into_iter().collect()),
                    _ = asker.read_u8() => self.change(|conversation| match conversation.questions.iter().any(|(open, _)| *open == id) {
                        true => self.record(conversation, TalkEvent::QuestionWithdrawn { id }).map(|()| Vec::new()),
                        false => Ok(Vec::new()),
                    }),
                }
            }
        }
    }
}
