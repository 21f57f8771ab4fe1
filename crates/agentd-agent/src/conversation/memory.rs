//! All that a later session needs to go on as this one would have. Messages and memos make it up in
//! the same way, whether they happen now or are read back.

use std::collections::BTreeSet;

use agentd_core::agent::{Call, Message, Speaker};
use agentd_core::names::SessionId;
use agentd_core::task::TaskId;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::history::History;
use crate::model::{Habits, ToolSpec};

/// What the agent notes for itself, between the messages.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memo {
    Setup(Setup),
    Progress(Progress),
    /// A message that has to wait, because nothing may stand between a call and its result.
    Queued {
        from: Speaker,
        text: String,
    },
    ImagesDropped {
        why: String,
    },
    SignaturesDropped {},
}

/// What a request is made of, besides the instructions and the history.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// A digest of the settings for which this holds.
    pub basis: String,
    pub habits: Habits,
    pub tools: Vec<ToolSpec>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The plain reply whose outcome the model is being asked for.
    pub answer: Option<String>,
    /// The start of a reply that the output limit has cut off.
    pub pending_text: String,
    /// The jobs and the children whose end the model has not heard of.
    pub jobs: Vec<String>,
    pub children: BTreeSet<TaskId>,
}

#[derive(Default)]
pub struct Memory {
    pub history: History,
    pub instructions: String,
    pub setup: Option<Setup>,
    pub progress: Progress,
    pub queued: Vec<(Speaker, String)>,
    /// The names of the tools that the model has called, also before a summary.
    pub called: BTreeSet<String>,
    session: SessionId,
    /// The session of the last reply, and how many there have been.
    replied_in: SessionId,
    replies: u64,
}

impl Memory {
    pub fn add(&mut self, message: Message) {
        match &message {
            Message::Start { session_id, instructions, .. } => {
                self.session = *session_id;
                self.instructions.clone_from(instructions);
            }
            Message::User { from, text } => {
                if self.queued.first().is_some_and(|next| (&next.0, &next.1) == (from, text)) {
                    self.queued.remove(0);
                }
            }
            Message::Assistant(reply) => {
                self.replied_in = self.session;
                self.replies += 1;
                self.called.extend(reply.calls.iter().map(|call| call.name.clone()));
            }
            Message::Result(_) | Message::Summary { .. } => {}
        }
        self.history.add(message);
    }

    pub fn apply(&mut self, memo: Memo) {
        match memo {
            Memo::Setup(setup) => self.setup = Some(setup),
            Memo::Progress(progress) => self.progress = progress,
            Memo::Queued { from, text } => self.queued.push((from, text)),
            Memo::ImagesDropped { why } => self.history.drop_images(&why),
            Memo::SignaturesDropped {} => self.history.drop_signatures_from(0),
        }
    }

    /// Whether `memo` would change nothing.
    pub fn knows(&self, memo: &Memo) -> bool {
        match memo {
            Memo::Setup(setup) => self.setup.as_ref() == Some(setup),
            Memo::Progress(progress) => self.progress == *progress,
            _ => false,
        }
    }

    /// For a call of the last reply.
    pub fn lasting_id(&self, call: &Call) -> Uuid {
        call.lasting_id(self.replied_in, self.replies)
    }
}

#[cfg(test)]
mod tests {
    use agentd_core::agent::Reply;

    use super::*;

    fn start(session: u128) -> Message {
        let session_id = SessionId::from_u128(session);
        Message::Start { version: 1, session_id, model: "m".into(), instructions: String::new() }
    }

    #[test]
    fn a_call_keeps_its_id_in_a_later_session_and_shares_it_with_no_other_reply() {
        let reply = || Message::Assistant(Reply::default());
        let id_after = |messages: Vec<Message>| {
            let mut memory = Memory::default();
            messages.into_iter().for_each(|message| memory.add(message));
            memory.lasting_id(&Call { id: "call_0".into(), ..Call::default() })
        };

        let first = id_after(vec![start(1), reply()]);
        assert_eq!(id_after(vec![start(1), reply(), start(2)]), first);
        assert_ne!(id_after(vec![start(1), reply(), reply()]), first);
        assert_ne!(id_after(vec![start(2), reply()]), first);
    }
}
