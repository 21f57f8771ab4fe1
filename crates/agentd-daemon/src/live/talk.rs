//! The daemon's side of `agentd tell`, `ask`, `inbox` and `say`.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use agentd_audit::Record;
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::notice::Occasion;
use agentd_core::talk::{Conversation, MAX_TEXT_BYTES, Say, TalkEvent, check_text};
use agentd_gateway::SessionGateway;
use agentd_host::net::Duplex;
use agentd_protocol::talk::{Reply, Request};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::watch;
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::clock::now;

const MOST_CONNECTIONS: usize = 64;
const READ_DEADLINE: Duration = Duration::from_secs(10);

/// JSON may spend six bytes on one.
const MAX_REQUEST_BYTES: u64 = 7 * MAX_TEXT_BYTES as u64;

/// Tells the operator.
type Announce = Box<dyn Fn(Occasion, String) + Send + Sync>;

/// Its errors are sentences for whoever spoke.
pub struct Talk {
    session_id: SessionId,
    record: Record,
    gateway: Arc<SessionGateway>,
    last_sign_of_life: Arc<Mutex<Instant>>,
    announce: Announce,
    /// `None` once the session has ended, so that nothing is written to a record being sealed.
    conversation: watch::Sender<Option<Conversation>>,
}

impl Talk {
    /// Picks up from the record's events, if there are any.
    pub fn open(
        session_id: SessionId,
        record: Record,
        gateway: Arc<SessionGateway>,
        last_sign_of_life: Arc<Mutex<Instant>>,
        announce: Announce,
    ) -> Arc<Self> {
        let mut conversation = Conversation::default();
        for event in record.logged() {
            conversation.add(event);
        }
        let conversation = watch::Sender::new(Some(conversation));
        Arc::new(Self { session_id, record, gateway, last_sign_of_life, announce, conversation })
    }

    pub fn close(&self) {
        self.conversation.send_replace(None);
    }

    pub fn is_open(&self) -> bool {
        self.conversation.borrow().is_some()
    }

    /// It knows every value that the session's credentials have had so far.
    pub fn masker(&self) -> Masker {
        self.gateway.keys.masker()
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
        let event = serde_json::json!({ "event": "shell", "uid": uid });
        self.change(|_| self.record.log(now(), event).map_err(|error| error.to_string()))
    }

    /// Only a session's first stall is reported.
    pub fn note_stall(&self, text: String) {
        let is_first = self.conversation.send_if_modified(|conversation| match conversation {
            Some(conversation) if !conversation.has_stalled => {
                self.record(conversation, TalkEvent::Stalled).is_ok()
            }
            _ => false,
        });
        if is_first {
            (self.announce)(Occasion::Stalled, text);
        }
    }

    /// Serves the session's requests until it has ended.
    pub async fn accept(self: Arc<Self>, mut callers: BoxStream<'static, Box<dyn Duplex>>) {
        let mut connections = JoinSet::new();
        let mut conversation = self.conversation.subscribe();
        loop {
            let closed = async { drop(conversation.wait_for(Option::is_none).await) };
            tokio::select! {
                Some(caller) = callers.next(), if connections.len() < MOST_CONNECTIONS => {
                    connections.spawn(Arc::clone(&self).serve(caller));
                }
                Some(_) = connections.join_next() => {}
                () = closed => return,
            }
        }
    }

    async fn serve(self: Arc<Self>, mut caller: Box<dyn Duplex>) -> io::Result<()> {
        let mut line = String::new();
        let mut reader = BufReader::new((&mut caller).take(MAX_REQUEST_BYTES));
        tokio::time::timeout(READ_DEADLINE, reader.read_line(&mut line)).await??;

        let reply = match serde_json::from_str(&line) {
            Ok(Request::Tell(text)) => self.tell(&text),
            Ok(Request::Ask { id, text }) => self.ask(id, &text, &mut caller).await,
            Ok(Request::Inbox) => self.read_inbox(),
            Ok(_) | Err(_) => Err("the request cannot be read".into()),
        };
        caller.write_all((serde_json::to_string(&reply)? + "\n").as_bytes()).await
    }

    fn tell(&self, text: &str) -> Reply {
        let text = self.speak(text, |text| TalkEvent::Note { text })?;
        (self.announce)(Occasion::Note, format!("the session says: {text}"));
        Ok(Vec::new())
    }

    /// Waits for the answer, or until the asker has gone.
    async fn ask(&self, id: Uuid, text: &str, asker: &mut Box<dyn Duplex>) -> Reply {
        let is_repeat = self.change(|conversation| Ok(conversation.knows(id)))?;
        if !is_repeat {
            let text = self.speak(text, |text| TalkEvent::Question { id, text })?;
            let session = self.session_id.to_string();
            let text = format!("the session asks (agentd say {session:.8} TEXT answers): {text}");
            (self.announce)(Occasion::Question, text);
        }
        tokio::select! {
            answer = self.answer_to(id) => Ok(answer.into_iter().collect()),
            _ = asker.read_u8() => self.withdraw(id),
        }
    }

    async fn answer_to(&self, id: Uuid) -> Option<String> {
        let answer_in = |now: &Option<Conversation>| now.as_ref()?.answers.get(&id).cloned();
        let mut conversation = self.conversation.subscribe();
        let answered = conversation.wait_for(|now| answer_in(now).is_some()).await.ok()?;
        answer_in(&answered)
    }

    fn withdraw(&self, id: Uuid) -> Reply {
        self.change(|conversation| {
            if conversation.questions.iter().any(|(open, _)| *open == id) {
                self.record(conversation, TalkEvent::QuestionWithdrawn { id })?;
            }
            Ok(Vec::new())
        })
    }

    fn read_inbox(&self) -> Reply {
        self.change(|conversation| {
            let unread = conversation.unread.clone();
            if !unread.is_empty() {
                self.record(conversation, TalkEvent::InboxRead)?;
            }
            Ok(unread)
        })
    }

    /// Records what the session says, if it may say more. Returns that, masked.
    fn speak(&self, text: &str, event: impl FnOnce(String) -> TalkEvent) -> Result<String, String> {
        check_text(text)?;
        let text = self.masker().text(text);
        self.change(|conversation| {
            conversation.take_turn(now())?;
            self.record(conversation, event(text.clone()))
        })?;
        Ok(text)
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
        let logged = self.record.log(now(), &event);
        logged.map_err(|error| format!("cannot write to the record: {error}"))?;
        conversation.add(event);
        Ok(())
    }
}
