//! Which mail counts, and as what.

use super::address::Address;
use super::authentication;
use super::header::Header;
use super::topic::{self, Key, Topic};
use crate::names::ProfileName;
use crate::text::shorten;

const MAX_TITLE_CHARS: usize = 200;
const REPLY_PREFIXES: [&str; 8] = ["re", "aw", "sv", "antw", "odp", "res", "r", "回复"];

pub struct Rules<'a> {
    pub key: &'a Key,
    /// Those who get notices now. Taking one out of the config ends its right to reply.
    pub receivers: Vec<Address>,
    pub authserv_id: Option<&'a str>,
    /// The profiles that take mail, each with its senders.
    pub profiles: Vec<(&'a ProfileName, &'a [Address])>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Reply(Topic),
    Start {
        profile: ProfileName,
        title: String,
    },
    /// It bears the address of one of the profile's senders, so the operator will want to know.
    Refused {
        profile: ProfileName,
        reason: String,
    },
    Ignored(String),
}

impl Rules<'_> {
    pub fn judge(&self, header: &Header) -> Verdict {
        let Some(sender) = &header.from else {
            return ignored("its header does not name exactly one sender");
        };

        let is_about_notice =
            header.parents.iter().chain(&header.message_id).any(|id| topic::is_of_notice(id));
        if is_about_notice { self.reply(header, sender) } else { self.new_mail(header, sender) }
    }

    fn reply(&self, header: &Header, sender: &Address) -> Verdict {
        if header.is_automatic {
            return ignored("it was sent automatically");
        }
        if !self.receivers.contains(sender) {
            return ignored("it replies to a notice, but its sender gets no notices");
        }
        match header.parents.iter().find_map(|id| self.key.topic_of(id, sender)) {
            Some(topic) => Verdict::Reply(topic),
            None => ignored("it quotes no id of a notice that this daemon sent to its sender"),
        }
    }

    fn new_mail(&self, header: &Header, sender: &Address) -> Verdict {
        let Some((profile, senders, title)) = self.addressee(&header.subject) else {
            return ignored("it is no reply to a notice, and names no [PROFILE] that takes mail");
        };
        if !senders.contains(sender) {
            return ignored(&format!("its sender is not in mail.from of profile {profile}"));
        }

        let profile = profile.clone();
        match self.check_new_mail(header, sender) {
            Ok(()) => Verdict::Start { profile, title },
            Err(reason) => Verdict::Refused { profile, reason },
        }
    }

    fn check_new_mail(&self, header: &Header, sender: &Address) -> Result<(), String> {
        if header.is_automatic {
            return Err("it was sent automatically".into());
        }
        // Every mail of a thread carries the first one's subject, and with it the profile.
        if !header.parents.is_empty() && has_reply_prefix(&header.subject) {
            return Err("it replies to another mail; write a new one, or reply to a notice".into());
        }
        let authserv_id = self.authserv_id.ok_or("[inbox] has no authserv_id")?;
        let results = header.authentication_results.as_deref();
        authentication::check(results, authserv_id, sender.domain())
    }

    /// The first profile that the subject names, its senders, and the rest of the subject.
    fn addressee(&self, subject: &str) -> Option<(&ProfileName, &[Address], String)> {
        let mut tags = subject.match_indices('[').take(20);
        tags.find_map(|(start, _)| {
            let (tag, after) = subject[start + 1..].split_once(']')?;
            let is_named = |name: &ProfileName| name.as_str().eq_ignore_ascii_case(tag.trim());
            let (profile, senders) = self.profiles.iter().find(|(name, _)| is_named(name))?;
            Some((*profile, *senders, title(&format!("{} {after}", &subject[..start]))))
        })
    }
}

fn ignored(reason: &str) -> Verdict {
    Verdict::Ignored(reason.into())
}

fn has_reply_prefix(subject: &str) -> bool {
    let prefix = subject.split([':', '：']).next().unwrap_or_default();
    REPLY_PREFIXES.contains(&prefix.trim().to_lowercase().as_str())
}

fn title(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    shorten(&words.join(" "), MAX_TITLE_CHARS).into_owned()
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    const KEY: Key = Key([1; 32]);
    const VOUCHED: &str = "Authentication-Results: mx.test; dmarc=pass header.from=a.test";

    fn address(name: &str) -> Address {
        format!("{name}@a.test").parse().unwrap()
    }

    fn judge(sender: &str, lines: &str) -> Verdict {
        let (dev, senders) = ("dev".parse().unwrap(), [address("me")]);
        let rules = Rules {
            key: &KEY,
            receivers: vec![address("me"), address("you")],
            authserv_id: Some("mx.test"),
            profiles: vec![(&dev, &senders)],
        };
        rules.judge(&Header::parse(format!("From: {sender}@a.test\n{lines}\n\n").as_bytes()))
    }

    #[test]
    fn a_reply_is_about_the_nearest_notice_that_its_sender_was_sent() {
        let topic = Topic { task_id: Uuid::from_u128(1), question_id: Some(Uuid::from_u128(2)) };
        let id = KEY.message_id(topic, 5, &address("me"));
        let thread = KEY.thread_id(topic.task_id, &address("me"));

        for lines in [
            format!("In-Reply-To: {id}\nReferences: {thread}"),
            format!("In-Reply-To: <mine@a.test>\nReferences: {thread}\n {id} <mine@a.test>"),
        ] {
            assert_eq!(judge("me", &lines), Verdict::Reply(topic));
        }

        let former = KEY.message_id(topic, 5, &address("former"));
        for (sender, lines) in [
            ("you", format!("In-Reply-To: {id}")),
            ("former", format!("In-Reply-To: {former}")),
            ("me", format!("In-Reply-To: {id}\nAuto-Submitted: auto-replied")),
            ("me", format!("Message-ID: {id}\nReferences: {thread}")),
            ("me", format!("In-Reply-To: <{}@agentd.invalid>", topic.task_id)),
        ] {
            let verdict = judge(sender, &format!("{lines}\n{VOUCHED}\nSubject: [dev] a"));
            assert!(matches!(verdict, Verdict::Ignored(_)), "{lines}: {verdict:?}");
        }
    }

    #[test]
    fn a_subject_names_the_profile_and_the_title() {
        for (subject, title) in [
            ("[dev] Fix it", "Fix it"),
            ("[EXT] Fix\n [ Dev ]  it", "[EXT] Fix it"),
            ("=?iso-8859-1?q?=5Bdev=5D_Gr=F6=DFe?=", "Größe"),
            ("Fwd: [dev]\nReferences: <1@b.test>", "Fwd:"),
        ] {
            let expected = Verdict::Start { profile: "dev".parse().unwrap(), title: title.into() };
            assert_eq!(judge("me", &format!("{VOUCHED}\nSubject: {subject}")), expected);
        }
    }

    #[test]
    fn only_a_listed_senders_mail_is_worth_a_refusal() {
        for lines in [
            "Subject: [dev] a".to_owned(),
            format!("Authentication-Results: mx.test; none\n{VOUCHED}\nSubject: [dev] a"),
            format!("{VOUCHED}\nSubject: [dev] a\nPrecedence: bulk"),
            format!("{VOUCHED}\nSubject: RE: [dev] a\nIn-Reply-To: <1@a.test>"),
        ] {
            assert!(matches!(judge("me", &lines), Verdict::Refused { .. }), "{lines}");
        }
        for (sender, subject) in [("you", "[dev] a"), ("me", "[devs] a"), ("me", "dev")] {
            let verdict = judge(sender, &format!("{VOUCHED}\nSubject: {subject}"));
            assert!(matches!(verdict, Verdict::Ignored(_)), "{subject}");
        }
    }
}
