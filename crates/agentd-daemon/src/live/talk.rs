//! A session's conversation with its operator, kept in its record.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use agentd_audit::Record;
use agentd_core::mask::Masker;
use agentd_core::notice::{Occasion, question_notice};
use agentd_core::secret::NamedSecret;
use agentd_core::talk::{Conversation, Message, Say, TalkEvent, check_text};
use agentd_core::task::{TaskId, Wait};
use agentd_gateway::SessionGateway;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::clock::now;
use crate::store::mailboxes::Mailboxes;

const ENDED: &str = "the session has ended";

/// Tells the operator. The task says whether the notice has been stored.
type Announce = Box<dyn Fn(Occasion, String) -> JoinHandle<bool> + Send + Sync>;

/// Its errors are sentences for whoever spoke.
pub struct Talk {
    task_id: TaskId,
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
        task_id: TaskId,
        record: Record,
        gateway: Arc<SessionGateway>,
        last_sign_of_life: Arc<Mutex<Instant>>,
        announce: Announce,
    ) -> Arc<Self> {
        let conversation = watch::Sender::new(Some(Conversation::recall(record.logged())));
        Arc::new(Self { task_id, record, gateway, last_sign_of_life, announce, conversation })
    }

    pub fn close(&self) {
        self.conversation.send_replace(None);
    }

    pub fn is_open(&self) -> bool {
        self.conversation.borrow().is_some()
    }

    pub async fn closed(&self) {
        let _ = self.conversation.subscribe().wait_for(Option::is_none).await;
    }

    /// It knows every value that the session's credentials have had so far.
    pub fn masker(&self) -> Masker {
        self.gateway.keys.masker()
    }

    pub fn also_mask(&self, secrets: Vec<NamedSecret>) {
        self.gateway.keys.also_mask(secrets);
    }

    /// Those that wait, oldest first, with their ids.
    pub fn questions(&self) -> Vec<(Uuid, String)> {
        let conversation = self.conversation.borrow();
        conversation.iter().flat_map(|conversation| conversation.questions.clone()).collect()
    }

    /// `message` is made from `say`. Returns the question that it answers, if any.
    pub fn say(&self, say: &Say, message: Message) -> Result<Option<String>, String> {
        self.change(|conversation| {
            let (answers, question) = conversation.answered_by(say)?.unzip();
            let question = question.map(str::to_owned);
            self.receive(conversation, Message { answers, ..message })?;
            Ok(question)
        })
    }

    /// Puts what waits in the task's mailbox into the inbox. On a failure, it stays there.
    pub fn collect_mail(&self, mailboxes: &Mailboxes) {
        let take = |message| {
            let received = self.change(|conversation| self.receive(conversation, message));
            received.map_err(anyhow::Error::msg)
        };
        if let Err(error) = mailboxes.deliver(self.task_id, take)
            && self.is_open()
        {
            let cause = format!("{error:#}");
            tracing::warn!(event = "task.mail_undelivered", cause, "messages stay in the mailbox");
        }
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

    /// Records what the session has done about its task.
    pub fn note(&self, event: TalkEvent) -> Result<(), String> {
        self.change(|conversation| {
            conversation.take_step()?;
            self.record(conversation, event)
        })
    }

    pub fn tell(&self, text: &str) -> Result<(), String> {
        let text = self.speak(text, |text| TalkEvent::Note { text })?;
        (self.announce)(Occasion::Note, format!("the session says: {text}"));
        Ok(())
    }

    /// The asker repeats its question to each new daemon, until one has stored the notice.
    pub async fn ask(&self, id: Uuid, text: &str) -> Result<(), String> {
        if !self.change(|conversation| Ok(conversation.knows(id)))? {
            self.speak(text, |text| TalkEvent::Question { id, text })?;
        }

        let untold = self.change(|conversation| Ok(conversation.untold(id).map(str::to_owned)))?;
        let Some(text) = untold else { return Ok(()) };
        let telling = (self.announce)(Occasion::Question, question_notice(self.task_id, &text));
        if telling.await.unwrap_or(false) {
            // At worst, the operator is told twice.
            let _ = self
                .change(|conversation| self.record(conversation, TalkEvent::QuestionTold { id }));
        }
        Ok(())
    }

    pub async fn answer_to(&self, id: Uuid) -> Option<String> {
        let answer_in =
            |now: &Option<Conversation>| Some(now.as_ref()?.answers.get(&id)?.text.clone());
        let mut conversation = self.conversation.subscribe();
        let answered = conversation.wait_for(|now| answer_in(now).is_some()).await.ok()?;
        answer_in(&answered)
    }

    pub fn withdraw(&self, id: Uuid) -> Result<(), String> {
        self.change(|conversation| {
            if conversation.questions.iter().any(|(open, _)| *open == id) {
                self.record(conversation, TalkEvent::QuestionWithdrawn { id })?;
            }
            Ok(())
        })
    }

    /// The operator hears of a new question once the session is parked.
    pub fn park_with_question(&self, id: Uuid, text: &str) -> Result<(), String> {
        if self.change(|conversation| Ok(conversation.has_asked(id)))? {
            self.note(TalkEvent::QuestionKept { id })?;
        }
        self.note(TalkEvent::Park { awaits: Wait::Answer { question: self.checked(text)? } })
    }

    pub fn read_inbox(&self) -> Result<Vec<String>, String> {
        self.change(|conversation| {
            let unread: Vec<_> = conversation.unread.iter().map(|it| it.text.clone()).collect();
            if !unread.is_empty() {
                self.record(conversation, TalkEvent::InboxRead)?;
            }
            Ok(unread)
        })
    }

    /// A text of the session's, masked.
    pub fn checked(&self, text: &str) -> Result<String, String> {
        check_text(text)?;
        Ok(self.masker().text(text))
    }

    fn receive(&self, conversation: &mut Conversation, message: Message) -> Result<(), String> {
        if conversation.has_message(message.id) {
            return Ok(());
        }
        let text = self.masker().text(&message.text);
        self.record(conversation, TalkEvent::Message(Message { text, ..message }))
    }

    /// Records what the session says, if it may say more. Returns that, masked.
    fn speak(&self, text: &str, event: impl FnOnce(String) -> TalkEvent) -> Result<String, String> {
        let text = self.checked(text)?;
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
        let mut result = Err(ENDED.to_owned());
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
