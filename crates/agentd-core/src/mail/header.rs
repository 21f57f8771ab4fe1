//! What a mail's header says.

use chrono::DateTime;
use mail_parser::{Message, MessageParser, TextList};
use uuid::Uuid;

use super::address::Address;
use super::syntax::{self, Character};
use super::topic;
use crate::names::derived_id;
use crate::units::Timestamp;

pub const MAX_HEADER_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub struct Header {
    /// `None` unless it names exactly one.
    pub from: Option<Address>,
    pub subject: String,
    pub date: Option<Timestamp>,
    pub message_id: Option<String>,
    /// The ids of the mail that this one follows, nearest first.
    pub parents: Vec<String>,
    /// The topmost, which the last server to see the mail has added.
    pub authentication_results: Option<String>,
    /// Whether a program has sent it by itself.
    pub is_automatic: bool,
}

impl Header {
    /// One that cannot be read in full has no sender.
    pub fn parse(raw: &[u8]) -> Self {
        if raw.len() > MAX_HEADER_BYTES {
            return Self::default();
        }
        let Some(message) = MessageParser::default().parse_headers(raw) else {
            return Self::default();
        };
        let fields = Fields { message: &message };

        let from = fields.only_sender();
        let seconds = message.date().map(|date| date.to_timestamp());
        let mut parents = ids(message.references());
        parents.extend(ids(message.in_reply_to()));
        parents.reverse();
        Self {
            is_automatic: fields.is_automatic(from.as_ref()),
            from,
            subject: message.subject().unwrap_or_default().to_owned(),
            date: seconds.and_then(|it| DateTime::from_timestamp(it, 0)).map(Timestamp::from),
            message_id: message.message_id().map(str::to_owned),
            parents,
            authentication_results: fields.values("authentication-results").into_iter().next(),
        }
    }

    /// The id of what the mail brings about. It is the same for every copy of the mail, so that it
    /// acts only once. `whole` is the mail as it is stored.
    pub fn action_id(&self, whole: &[u8]) -> Uuid {
        match (&self.from, &self.message_id) {
            (Some(from), Some(id)) => digest(&[from.as_str().as_bytes(), id.as_bytes()]),
            _ => digest(&[whole]),
        }
    }
}

pub fn digest(parts: &[&[u8]]) -> Uuid {
    derived_id(&[b"mail ".as_slice(), &parts.join(&b' ')].concat())
}

fn ids(list: Option<TextList>) -> Vec<String> {
    list.iter().flat_map(TextList::iter).map(str::to_owned).collect()
}

struct Fields<'a> {
    message: &'a Message<'a>,
}

impl Fields<'_> {
    /// As they are written, from the top. The parser's own look-up gives the last one.
    fn values(&self, name: &str) -> Vec<String> {
        let headers = self.message.headers().iter();
        headers
            .filter(|header| header.raw_name().trim().eq_ignore_ascii_case(name))
            .map(|header| String::from_utf8_lossy(header.raw_value()).trim().to_owned())
            .collect()
    }

    /// Where there are two addresses, the sender's server may have checked the other.
    fn only_sender(&self) -> Option<Address> {
        let [value] = &self.values("from")[..] else { return None };
        let senders = self.message.from().filter(|senders| !senders.has_groups())?;
        let [sender] = &Vec::from_iter(senders.mailboxes())[..] else { return None };
        let sender: Address = sender.address()?.parse().ok()?;

        let bare = |c: Character| if let Character::Bare(c) = c { c } else { ' ' };
        let bare: String = syntax::scan(value)?.into_iter().map(bare).collect();
        let addresses: Vec<&str> =
            bare.split([' ', '<', '>']).filter(|word| word.contains('@')).collect();
        let is_sender = |word: &&str| word.eq_ignore_ascii_case(sender.as_str());
        let is_only = !addresses.is_empty() && addresses.iter().all(is_sender);
        is_only.then_some(sender)
    }

    fn is_automatic(&self, from: Option<&Address>) -> bool {
        let has = |name: &str, is_meant: fn(&str) -> bool| {
            self.values(name).iter().any(|value| {
                let word = value.split([';', ' ', '(']).next().unwrap_or_default();
                is_meant(&word.to_ascii_lowercase())
            })
        };
        let is_marked = has("auto-submitted", |word| word != "no")
            || has("precedence", |word| matches!(word, "bulk" | "junk" | "list" | "auto_reply"))
            || has("x-autoreply", |word| word != "no")
            || has("x-autorespond", |_| true);
        let is_report = has("return-path", |word| word == "<>")
            || self.message.is_content_type("multipart", "report")
            || from.is_some_and(|from| from.name() == "mailer-daemon");
        let is_notice = self.message.message_id().is_some_and(topic::is_of_notice);
        is_marked || is_report || is_notice
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(lines: &str) -> Header {
        Header::parse(format!("{lines}\n\n").replace('\n', "\r\n").as_bytes())
    }

    #[test]
    fn there_is_a_sender_only_if_there_is_just_one() {
        for from in [
            "me@example.com",
            "Me <ME@Example.com>",
            "\"Doe, J (you@example.com)\"\n <me@example.com>",
            "=?utf-8?q?J=C3=B6rg?=<me@example.com>",
            "me@example.com (Me)",
            "me@example.com <me@example.com>",
        ] {
            let sender = parse(&format!("From: {from}")).from;
            assert_eq!(sender, "me@example.com".parse().ok(), "{from}");
        }
        for from in [
            "",
            "me@example.com, you@example.com",
            "you@example.com\nFROM: me@example.com",
            "<you@example.com> <me@example.com>",
            "you@example.com <me@example.com>",
            "\"me@example.com\"",
            "=?utf-8?q?me=40example.com?=",
            "Us: me@example.com;",
        ] {
            assert_eq!(parse(&format!("From: {from}\nSubject: a")).from, None, "{from}");
        }

        let padding = "X: y\n".repeat(MAX_HEADER_BYTES / 5);
        assert_eq!(parse(&format!("From: me@example.com\n{padding}")).from, None);
    }

    #[test]
    fn the_topmost_results_count_even_if_they_are_not_utf_8() {
        let raw = b"ARC-Authentication-Results: i=1; arc\r\nauthentication-results: top (\xff)\r\n\
                    Authentication-Results: lower\r\n\r\n";
        assert!(Header::parse(raw).authentication_results.unwrap().starts_with("top"));
    }

    #[test]
    fn programs_are_told_from_people() {
        for line in [
            "Auto-Submitted: auto-replied; owner-email=\"me@example.com\"",
            "Precedence: Bulk",
            "X-Autoreply: yes",
            "Return-Path: <>",
            "Content-Type: multipart/report; report-type=delivery-status; boundary=a",
            "From: MAILER-DAEMON@example.com",
            "Message-ID: <a@agentd.invalid>",
        ] {
            assert!(parse(line).is_automatic, "{line}");
        }
        for line in ["Auto-Submitted: No (a person)", "Precedence: normal", "Return-Path: <a@b>"] {
            assert!(!parse(line).is_automatic, "{line}");
        }
    }

    #[test]
    fn copies_of_a_mail_have_one_id_and_other_senders_another() {
        let id = |lines: &str| parse(lines).action_id(lines.as_bytes());
        let first = id("From: a@b\nMessage-ID: <1@b>");

        assert_eq!(id("Received: again\nFrom: a@b\nMessage-ID: <1@b>"), first);
        assert_ne!(id("From: c@b\nMessage-ID: <1@b>"), first);
        assert_ne!(id("From: a@b\n\none"), id("From: a@b\n\ntwo"));
    }
}
