//! How far the inbox has been read. This is a stored format.
//!
//! The mailbox itself is never changed, and its flags mean nothing: a person may read it too.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::header::digest;
use crate::units::Timestamp;

const VERSION: u32 = 1;
const DAY: Duration = Duration::from_secs(86_400);
/// At first use, mail this young counts: a trial, or mail from a server whose clock is behind.
const GRACE: Duration = Duration::from_mins(10);
/// Mail is remembered for this long. What is older cannot be told from mail that has acted.
const MEMORY: Duration = Duration::from_secs(7 * 86_400);
const MOST_REMEMBERED: usize = 5000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    version: u32,
    pub account: String,
    /// Mail that arrived before this is old.
    horizon: Timestamp,
    uid_validity: Option<u32>,
    next_uid: u32,
    /// The mail below this was there when the server last numbered the mailbox anew.
    renumbered_below: u32,
    /// Mail that counts, and cannot act yet.
    held: BTreeSet<u32>,
    /// The fingerprints of mail that has been dealt with, oldest first.
    settled: VecDeque<(Uuid, Timestamp)>,
}

impl Cursor {
    pub fn new(account: String, now: Timestamp) -> Self {
        Self {
            version: VERSION,
            account,
            horizon: now.minus(GRACE),
            uid_validity: None,
            next_uid: 1,
            renumbered_below: 0,
            held: BTreeSet::new(),
            settled: VecDeque::new(),
        }
    }

    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let cursor: Self = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        if cursor.version != VERSION {
            return Err(format!("it has version {}; upgrade agentd", cursor.version));
        }
        Ok(cursor)
    }

    /// The same for a mail whatever its number.
    pub fn fingerprint(header: &[u8], size: usize) -> Uuid {
        digest(&[header, size.to_string().as_bytes()])
    }

    /// Begins a look at a mailbox that the server describes so.
    pub fn open(&mut self, uid_validity: u32, uid_next: u32) {
        if self.uid_validity.is_some_and(|known| known != uid_validity) {
            self.next_uid = 1;
            self.renumbered_below = uid_next;
            self.held.clear();
        }
        self.uid_validity = Some(uid_validity);
    }

    /// The criteria of an IMAP search that finds what is to be read.
    pub fn search(&self) -> String {
        // Mail that has been dealt with may lie between. A list could be too long for the server.
        let first = self.held.first().copied().unwrap_or(self.next_uid);
        // The server compares days, in any time zone.
        let day = self.horizon.minus(DAY).utc().format("%d-%b-%Y");
        format!("UID {first}:* SINCE {day}")
    }

    /// Those of the search's results that are to be read, oldest first.
    pub fn unread(&mut self, found: BTreeSet<u32>) -> Vec<u32> {
        self.held.retain(|uid| found.contains(uid));
        found.into_iter().filter(|uid| *uid >= self.next_uid || self.held.contains(uid)).collect()
    }

    pub fn knows(&self, fingerprint: Uuid) -> bool {
        self.settled.iter().any(|(known, _)| *known == fingerprint)
    }

    /// `written` is what the mail says of itself. It matters in a mailbox that has been restored or
    /// moved, where every mail may seem to have just arrived.
    pub fn is_old(&self, uid: u32, arrived: Timestamp, written: Option<Timestamp>) -> bool {
        let is_renumbered = uid < self.renumbered_below;
        arrived < self.horizon || is_renumbered && written.is_some_and(|it| it < self.horizon)
    }

    /// Returns whether that is news.
    pub fn hold(&mut self, uid: u32) -> bool {
        self.next_uid = self.next_uid.max(uid.saturating_add(1));
        self.held.insert(uid)
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Goes on to the next mail.
    pub fn pass(&mut self, uid: u32) {
        self.held.remove(&uid);
        self.next_uid = self.next_uid.max(uid.saturating_add(1));
    }

    /// Like [`Self::pass`], and the mail is known if it comes again under another number.
    pub fn settle(&mut self, uid: u32, fingerprint: Uuid, now: Timestamp) {
        self.pass(uid);
        self.settled.push_back((fingerprint, now));
        if self.settled.len() > MOST_REMEMBERED {
            self.settled.pop_front();
        }
    }

    /// Ends a look that has read everything.
    pub fn close(&mut self, now: Timestamp) {
        if !self.is_holding() {
            self.horizon = self.horizon.max(now.minus(MEMORY).start_of_day());
        }
        let forgotten = self.horizon.minus(DAY);
        self.settled.retain(|(_, time)| *time >= forgotten);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: u32) -> Timestamp {
        Timestamp::from(chrono::DateTime::UNIX_EPOCH).plus(DAY * number)
    }

    /// Mail 1 is settled, 2 is held, and 3 is passed.
    fn cursor() -> Cursor {
        let mut cursor = Cursor::new("me at imap.test".into(), day(100));
        cursor.open(7, 4);
        cursor.settle(1, Cursor::fingerprint(b"first", 5), day(100));
        assert!(cursor.hold(2));
        cursor.pass(3);
        cursor
    }

    #[test]
    fn a_look_reads_what_is_new_or_held() {
        let mut cursor = cursor();
        assert_eq!(cursor.search(), "UID 2:* SINCE 09-Apr-1970");
        assert_eq!(cursor.unread([2, 3, 5].into()), [2, 5]);
        assert!(!cursor.hold(2));

        // A server answers `4:*` with its last mail, whatever that one's number.
        assert!(cursor.unread([3].into()).is_empty());
        assert!(!cursor.is_holding());
    }

    #[test]
    fn after_new_numbers_mail_is_known_by_its_fingerprint_or_its_date() {
        let mut cursor = cursor();
        assert!(cursor.is_old(9, day(99), None));
        assert!(!cursor.is_old(2, day(100), Some(day(1))));

        cursor.open(8, 4);
        assert_eq!(cursor.unread([1, 2, 3].into()), [1, 2, 3]);
        assert!(cursor.knows(Cursor::fingerprint(b"first", 5)));
        assert!(cursor.is_old(2, day(100), Some(day(1))));
        assert!(!cursor.is_old(4, day(100), Some(day(1))));
    }

    #[test]
    fn held_mail_never_grows_old_and_forgotten_mail_is_old() {
        let mut cursor = cursor();
        cursor.close(day(200));
        assert!(!cursor.is_old(2, day(100), None));

        cursor.pass(2);
        cursor.close(day(200));
        assert!(!cursor.knows(Cursor::fingerprint(b"first", 5)));
        assert!(cursor.is_old(1, day(192), None));
        assert!(!cursor.is_old(4, day(194), None));
    }

    #[test]
    fn version_1_opens_and_a_later_one_is_refused() {
        let stored = include_str!("../../../agentd/tests/fixtures/inbox-1/inbox.json");
        assert_eq!(Cursor::parse(stored.as_bytes()), Ok(cursor()));

        let later = stored.replace("\"version\":1", "\"version\":2");
        assert!(Cursor::parse(later.as_bytes()).unwrap_err().contains("upgrade"));
    }
}
