//! The message ids of notices. Each says what its notice is about, and is signed for its recipient,
//! so a reply that quotes one needs no table to be believed.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use uuid::Uuid;

use super::address::Address;
use crate::task::TaskId;

const SUFFIX: &str = "@agentd.invalid";
const SIGNATURE_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Topic {
    pub task_id: TaskId,
    pub question_id: Option<Uuid>,
}

pub struct Key(pub [u8; 32]);

impl Key {
    /// With its angle brackets. `serial` tells two notices about one topic apart.
    pub fn message_id(&self, topic: Topic, serial: u32, recipient: &Address) -> String {
        let task = topic.task_id.simple();
        let question = topic.question_id.map(|id| id.simple().to_string()).unwrap_or_default();
        let statement = format!("{task}-{question}-{serial:x}");

        let signature = self.mac(&statement, recipient).finalize().into_bytes();
        format!("<{statement}.{}{SUFFIX}>", hex::encode(&signature[..SIGNATURE_BYTES]))
    }

    /// The id that every notice about the task refers to, which makes them one thread. It is signed
    /// too, because some relays replace a mail's own id.
    pub fn thread_id(&self, task_id: TaskId, recipient: &Address) -> String {
        self.message_id(Topic { task_id, question_id: None }, 0, recipient)
    }

    /// `None` unless `id`, without its angle brackets, was made for `sender`.
    pub fn topic_of(&self, id: &str, sender: &Address) -> Option<Topic> {
        let (statement, signature) = id.strip_suffix(SUFFIX)?.split_once('.')?;
        let signature: [u8; SIGNATURE_BYTES] = hex::decode(signature).ok()?.try_into().ok()?;
        self.mac(statement, sender).verify_truncated_left(&signature).ok()?;

        let mut fields = statement.split('-');
        let task_id = fields.next()?.parse().ok()?;
        Some(Topic { task_id, question_id: fields.next()?.parse().ok() })
    }

    fn mac(&self, statement: &str, recipient: &Address) -> Hmac<Sha256> {
        let mut mac = Hmac::new_from_slice(&self.0).expect("any length will do");
        Mac::update(&mut mac, format!("{statement} {recipient}").as_bytes());
        mac
    }
}

/// Whether the id looks like that of a notice, from any agentd.
pub fn is_of_notice(id: &str) -> bool {
    id.ends_with(SUFFIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = Key([7; 32]);
    const TOPIC: Topic =
        Topic { task_id: Uuid::from_u128(1), question_id: Some(Uuid::from_u128(2)) };

    /// Mailboxes keep these, so their form must not change.
    const ID: &str = "00000000000000000000000000000001-00000000000000000000000000000002-ff.\
                      9e9fdc5f174ba8fc8082bc75ead50cf6@agentd.invalid";

    fn me() -> Address {
        "Me@example.com".parse().unwrap()
    }

    #[test]
    fn an_id_gives_its_topic_back_to_its_recipient_alone() {
        assert_eq!(KEY.message_id(TOPIC, 255, &me()), format!("<{ID}>"));
        assert_eq!(KEY.topic_of(ID, &me()), Some(TOPIC));
        assert_eq!(KEY.topic_of(ID, &"you@example.com".parse().unwrap()), None);
        assert_eq!(Key([8; 32]).topic_of(ID, &me()), None);

        let thread = KEY.thread_id(TOPIC.task_id, &me());
        let topic = KEY.topic_of(thread.trim_matches(['<', '>']), &me());
        assert_eq!(topic, Some(Topic { question_id: None, ..TOPIC }));
    }

    #[test]
    fn an_id_that_is_changed_or_cut_anywhere_is_not_ours() {
        for at in 0..ID.len() {
            let changed = format!(
                "{}{}{}",
                &ID[..at],
                if &ID[at..=at] == "3" { 4 } else { 3 },
                &ID[at + 1..]
            );
            assert_eq!(KEY.topic_of(&changed, &me()), None, "{changed}");
            assert_eq!(
                KEY.topic_of(
                    &format!("{}{SUFFIX}", &ID[..at.min(ID.len() - SUFFIX.len() - 1)]),
                    &me()
                ),
                None
            );
        }
    }
}
