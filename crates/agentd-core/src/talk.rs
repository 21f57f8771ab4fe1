//! What a session and its operator say to each other.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::names::{ProfileName, SessionId};
use crate::rate::LastMinute;
use crate::task::{TaskId, Wait};
use crate::units::Timestamp;

pub const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_PER_MINUTE: usize = 10;
const MAX_IN_ALL: usize = 200;
const MAX_STEPS: usize = 2000;

/// A message from the operator.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Say {
    pub text: String,
    /// If given, the text is refused unless it would answer this very question.
    pub question: Option<String>,
    /// The same, by one of the session's `question_ids`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question_id: Option<Uuid>,
    /// The text goes to the inbox even if a question waits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub to_inbox: bool,
    /// A client that chooses an id can repeat a message whose answer it missed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<Uuid>,
}

impl Say {
    /// Which of the `open` questions this answers: the one that it names by id, or else the oldest.
    pub fn answers<'a>(
        &self,
        mut open: impl Iterator<Item = (Uuid, &'a str)>,
    ) -> Result<Option<(Uuid, &'a str)>, String> {
        let is_meant = |(id, _): &(Uuid, &str)| self.question_id.is_none_or(|meant| meant == *id);
        let question = if self.to_inbox { None } else { open.find(is_meant) };

        let lacks_id = self.question_id.is_some() && question.is_none();
        let text = question.map(|(_, text)| text);
        if lacks_id || (self.question.is_some() && self.question.as_deref() != text) {
            return Err("that question no longer waits for an answer".into());
        }
        Ok(question)
    }
}

/// Lines of `events.jsonl`, from which a new daemon recalls the conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum TalkEvent {
    Note {
        text: String,
    },
    Question {
        id: Uuid,
        text: String,
    },
    /// Its notice is in the outbox.
    QuestionTold {
        id: Uuid,
    },
    QuestionWithdrawn {
        id: Uuid,
    },
    /// The session will park with this question, which it has been waiting in.
    QuestionKept {
        id: Uuid,
    },
    Message(Message),
    InboxRead,
    Stalled,
    /// What the task is to wait for, should the session end as parked. The last one counts.
    Park {
        awaits: Wait,
    },
    Spawned {
        task_id: TaskId,
        profile: ProfileName,
    },
    ToldChild {
        task_id: TaskId,
        text: String,
    },
    StoppedChild {
        task_id: TaskId,
    },
    /// The session has been given the work of this session of a child.
    TookWork {
        session_id: SessionId,
    },
}

/// Something said to a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub text: String,
    pub uid: u32,
    /// The question, unless this is for the inbox.
    pub answers: Option<Uuid>,
    #[serde(default = "Uuid::new_v4")]
    pub id: Uuid,
    /// The parent or the child that it comes from, unless it is a person's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<TaskId>,
    /// It was not meant as an answer, so it is none to a question that the session parks with.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub to_inbox: bool,
    /// It is agentd's word about a child, so it answers nothing and wakes nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_aside: bool,
}

/// What an ended session's talk means for the next.
#[derive(Debug, Default)]
pub struct Leftovers {
    /// The question that it has parked with, if it had been waiting in that.
    pub kept_question: Option<Uuid>,
    pub is_question_told: bool,
    /// What it would have been woken by, had that come a moment later.
    pub late: Option<Message>,
    pub unread: Vec<Message>,
}

#[derive(Default)]
pub struct Conversation {
    /// Oldest first.
    pub questions: Vec<(Uuid, String)>,
    pub answers: HashMap<Uuid, Message>,
    pub unread: Vec<Message>,
    pub has_stalled: bool,
    message_ids: HashSet<Uuid>,
    /// Of every question, withdrawn ones too.
    asked: HashSet<Uuid>,
    told: HashSet<Uuid>,
    kept_question: Option<Uuid>,
    is_parking: bool,
    /// How many of `unread` came before the last question or parking, and so do not answer it.
    unread_before: usize,
    /// How many notes and questions the session has sent.
    spoken: usize,
    /// How often it has parked, spawned, written to a child or taken its work.
    steps: usize,
    recent: LastMinute,
}

pub fn check_text(text: &str) -> Result<(), String> {
    if text.trim().is_empty() {
        Err("the text is empty".into())
    } else if text.len() > MAX_TEXT_BYTES {
        Err(format!("the text is longer than {MAX_TEXT_BYTES} bytes; shorten it"))
    } else {
        Ok(())
    }
}

impl Conversation {
    pub fn add(&mut self, event: TalkEvent) {
        match event {
            TalkEvent::Note { .. } => self.spoken += 1,
            TalkEvent::Question { id, text } => {
                self.spoken += 1;
                self.questions.push((id, text));
                self.asked.insert(id);
                self.unread_before = self.unread.len();
                self.kept_question = None;
            }
            TalkEvent::QuestionWithdrawn { id } => self.questions.retain(|(open, _)| *open != id),
            TalkEvent::QuestionTold { id } => _ = self.told.insert(id),
            TalkEvent::QuestionKept { id } => self.kept_question = Some(id),
            TalkEvent::Message(message) => self.add_message(message),
            TalkEvent::InboxRead => {
                self.unread.clear();
                self.unread_before = 0;
            }
            TalkEvent::Stalled => self.has_stalled = true,
            TalkEvent::Park { awaits } => {
                self.is_parking = true;
                if !matches!(awaits, Wait::Answer { .. }) {
                    self.kept_question = None;
                }
                if self.kept_question.is_none() {
                    self.unread_before = self.unread.len();
                }
            }
            TalkEvent::Spawned { .. }
            | TalkEvent::ToldChild { .. }
            | TalkEvent::StoppedChild { .. }
            | TalkEvent::TookWork { .. } => {}
        }
    }

    fn add_message(&mut self, message: Message) {
        self.message_ids.insert(message.id);
        match message.answers {
            Some(id) => {
                self.questions.retain(|(open, _)| *open != id);
                self.answers.insert(id, message);
            }
            None => self.unread.push(message),
        }
    }

    pub fn recall(events: impl Iterator<Item = TalkEvent>) -> Self {
        let mut conversation = Self::default();
        for event in events {
            conversation.add(event);
        }
        conversation
    }

    pub fn has_message(&self, id: Uuid) -> bool {
        self.message_ids.contains(&id)
    }

    /// The text of an open question of which the operator has not been told.
    pub fn untold(&self, id: Uuid) -> Option<&str> {
        let (_, text) = self.questions.iter().find(|(open, _)| *open == id)?;
        (!self.told.contains(&id)).then_some(text)
    }

    pub fn has_asked(&self, id: Uuid) -> bool {
        self.asked.contains(&id)
    }

    /// `waits` is whether the session has ended to wait for something that a message cuts short.
    pub fn leftovers(mut self, waits: bool) -> Leftovers {
        self.unread_before -=
            self.unread[..self.unread_before].iter().filter(|it| it.is_aside).count();
        self.unread.retain(|message| !message.is_aside);
        if !waits || !self.is_parking {
            return Leftovers { unread: self.unread, ..Leftovers::default() };
        }

        let mut late = self.kept_question.and_then(|id| self.answers.remove(&id));
        if late.is_none() && self.unread.len() > self.unread_before {
            late = Some(self.unread.remove(self.unread_before));
        }
        let is_question_told = self.kept_question.is_some_and(|id| self.told.contains(&id));
        Leftovers { kept_question: self.kept_question, is_question_told, late, unread: self.unread }
    }

    pub fn knows(&self, id: Uuid) -> bool {
        self.answers.contains_key(&id) || self.questions.iter().any(|(open, _)| *open == id)
    }

    pub fn answered_by(&self, say: &Say) -> Result<Option<(Uuid, &str)>, String> {
        say.answers(self.questions.iter().map(|(id, text)| (*id, text.as_str())))
    }

    /// Whether the session may do one more thing about its task.
    pub fn take_step(&mut self) -> Result<(), String> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(format!(
                "a session may park, spawn, and write to or take from its children {MAX_STEPS} times in all"
            ));
        }
        Ok(())
    }

    /// Whether the session may say one more thing now.
    pub fn take_turn(&mut self, now: Timestamp) -> Result<(), String> {
        if self.spoken >= MAX_IN_ALL {
            Err(format!("a session may send {MAX_IN_ALL} notes and questions in all"))
        } else if !self.recent.admits(MAX_PER_MINUTE, now) {
            Err(format!(
                "a session may send {MAX_PER_MINUTE} notes and questions a minute; wait, then \
                 try again"
            ))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_rate_recovers_and_the_total_does_not() {
        let start = Timestamp::from(chrono::DateTime::UNIX_EPOCH);
        let mut conversation = Conversation::default();

        for minute in 0..22 {
            let now = start.plus(Duration::from_secs(60 * minute));
            let mut sent = 0;
            for _ in 0..15 {
                if conversation.take_turn(now).is_ok() {
                    conversation.add(TalkEvent::Note { text: "a".into() });
                    sent += 1;
                }
            }

            let expected = if minute < 20 { 10 } else { 0 };
            assert_eq!(sent, expected, "in minute {minute}");
        }
    }
}
