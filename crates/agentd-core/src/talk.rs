//! What a session and its operator say to each other.

use std::collections::HashMap;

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
    QuestionWithdrawn {
        id: Uuid,
    },
    Message {
        text: String,
        uid: u32,
        answers: Option<Uuid>,
    },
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
    /// The session has been given the work of this session of a child.
    TookWork {
        session_id: SessionId,
    },
}

#[derive(Default)]
pub struct Conversation {
    /// Oldest first.
    pub questions: Vec<(Uuid, String)>,
    pub answers: HashMap<Uuid, String>,
    pub unread: Vec<String>,
    pub has_stalled: bool,
    /// How many notes and questions the session has sent.
    spoken: usize,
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
            }
            TalkEvent::QuestionWithdrawn { id } => self.questions.retain(|(open, _)| *open != id),
            TalkEvent::Message { text, answers: Some(id), .. } => {
                self.questions.retain(|(open, _)| *open != id);
                self.answers.insert(id, text);
            }
            TalkEvent::Message { text, answers: None, .. } => self.unread.push(text),
            TalkEvent::InboxRead => self.unread.clear(),
            TalkEvent::Stalled => self.has_stalled = true,
            TalkEvent::Park { .. } | TalkEvent::Spawned { .. } | TalkEvent::TookWork { .. } => {}
        }
    }

    pub fn knows(&self, id: Uuid) -> bool {
        self.answers.contains_key(&id) || self.questions.iter().any(|(open, _)| *open == id)
    }

    /// The oldest question that waits, unless `say` is meant for the inbox or for another.
    pub fn answered_by(&self, say: &Say) -> Result<Option<&(Uuid, String)>, String> {
        let oldest = if say.to_inbox { None } else { self.questions.first() };
        let (id, text) = oldest.map(|(id, text)| (*id, text)).unzip();

        let means_other_id = say.question_id.is_some() && say.question_id != id;
        let means_other_text = say.question.is_some() && say.question.as_ref() != text;
        if means_other_id || means_other_text {
            return Err("that question no longer waits for an answer".into());
        }
        Ok(oldest)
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
