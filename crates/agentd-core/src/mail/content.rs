//! What a mail's sender has written and attached.

use std::collections::BTreeSet;

use mail_parser::{Message, MessageParser, MessagePart, PartKind};

use super::{html, quoting};
use crate::names::InputName;

pub const MAX_MAIL_BYTES: usize = 32 << 20;
const SIGNATURE_TYPES: [&str; 3] = ["pgp-signature", "pkcs7-signature", "x-pkcs7-signature"];

#[derive(Debug, Default)]
pub struct Content {
    /// Without quotes and signature.
    pub text: String,
    pub attachments: Vec<Attachment>,
}

#[derive(Debug)]
pub struct Attachment {
    /// No other in the mail has it.
    pub name: InputName,
    pub content: Vec<u8>,
}

impl Content {
    /// The error is a reason.
    pub fn parse(raw: &[u8]) -> Result<Self, String> {
        let message = MessageParser::default().parse(raw).ok_or("it cannot be read")?;
        if message.is_content_type("multipart", "encrypted")
            || message.is_content_type("application", "pkcs7-mime")
        {
            return Err("it is encrypted; send it in the clear".into());
        }

        // Apple Mail splits the text around each attachment.
        let parts: Vec<String> = message.text_body().filter_map(text_of).collect();
        let text = quoting::own_words(parts.join("\n").trim_start_matches('\u{feff}'));
        Ok(Self { text, attachments: attachments(&message) })
    }
}

fn text_of(part: MessagePart) -> Option<String> {
    let has = |name: &str, value: &str| {
        let found = part.content_type().and_then(|kind| kind.attribute(name));
        found.is_some_and(|found| found.eq_ignore_ascii_case(value))
    };
    let text = part.text()?;
    Some(match part.kind() {
        PartKind::Html => html::to_text(&text),
        _ if has("format", "flowed") => unflow(&text, has("delsp", "yes")),
        _ => text.into_owned(),
    })
}

/// Joins the lines that the sender's program has wrapped (RFC 3676).
fn unflow(text: &str, deletes_space: bool) -> String {
    let mut joined = String::new();
    for line in text.lines() {
        let stands_alone = line.starts_with('>') || line == "-- ";
        if stands_alone && !joined.ends_with('\n') {
            joined.push('\n');
        }

        // The space before a `>` stays, since it says that this is no quote.
        let line = line.strip_prefix(' ').filter(|rest| !rest.starts_with('>')).unwrap_or(line);
        match line.strip_suffix(' ') {
            Some(start) if !stands_alone => joined += if deletes_space { start } else { line },
            _ => joined.extend([line, "\n"]),
        }
    }
    joined
}

fn attachments(message: &Message) -> Vec<Attachment> {
    let is_signature = |part: &MessagePart| {
        SIGNATURE_TYPES.iter().any(|it| part.is_content_type("application", it))
    };

    let mut names = BTreeSet::new();
    let mut attachments = Vec::new();
    for (number, part) in (1..).zip(message.attachments().filter(|part| !is_signature(part))) {
        let path = part.attachment_name().unwrap_or_default();
        let given =
            path.rsplit(['/', '\\']).next().unwrap_or_default().replace(char::is_control, "");
        let given = if given.is_empty() { format!("attachment-{number}") } else { given };

        let numbered = (number..).map(|number| format!("attachment-{number}"));
        let candidates = [given.clone(), format!("{number}-{given}")].into_iter().chain(numbered);
        let mut valid = candidates.filter_map(|name| name.parse::<InputName>().ok());
        let name = valid.find(|name| names.insert(name.clone())).expect("the numbers do not end");
        attachments.push(Attachment { name, content: part.decoded().into_owned() });
    }
    attachments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(kind: &str, body: &[u8]) -> String {
        let header = format!("Content-Type: {kind}\r\n\r\n");
        Content::parse(&[header.as_bytes(), body].concat()).unwrap().text
    }

    #[test]
    fn charsets_and_encodings_are_decoded() {
        let printable = "text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable";
        assert_eq!(text(printable, b"Gr=C3=B6=\r\n=C3=9Fe\r\n--=20\r\nAnn"), "Größe");
        assert_eq!(text("text/plain; charset=ISO-8859-1", b"Gr\xf6\xdfe"), "Größe");
        assert_eq!(text("text/html; charset=windows-1252", b"<p>5 \x80</p>"), "5 €");
        assert_eq!(text("text/plain; charset=koi8-r", b"\xc4\xc1"), "да");
        assert_eq!(text("text/plain; charset=ISO-2022-JP", b"\x1b$B$O$$\x1b(B"), "はい");
        assert_eq!(text("text/plain; charset=gb2312", b"\xba\xc3"), "好");
    }

    #[test]
    fn flowed_lines_are_joined() {
        let body = b"one \r\ntwo\r\n From \r\n> quoted \r\n> too\r\n >3 \r\n-- \r\nAnn";
        assert_eq!(text("text/plain; format=Flowed", body), "one two\nFrom\n >3");
        assert_eq!(text("text/plain; format=flowed; delsp=yes", b"o \r\nne  \r\ntwo"), "one two");
    }

    #[test]
    fn attachments_get_names_of_their_own_inside_the_folder() {
        let file = |name: &str| {
            format!("--a\nContent-Disposition: attachment; filename=\"{name}\"\n\n{name}\n")
        };
        let mail = format!(
            "Content-Type: multipart/mixed; boundary=a\n\n--a\n\
             Content-Type: multipart/alternative; boundary=b\n\n\
             --b\nContent-Type: text/plain\n\nplain\n--b\nContent-Type: text/html\n\nrich\n--b--\n\
             {}--a\nContent-Type: application/pgp-signature\n\nsigned\n--a--\n",
            ["log.txt", "../../log.txt", "", &"n".repeat(300)].map(file).concat()
        );

        let Content { text, attachments } = Content::parse(mail.as_bytes()).unwrap();
        let names: Vec<&str> = attachments.iter().map(|it| it.name.as_str()).collect();
        assert_eq!(text, "plain");
        assert_eq!(names, ["log.txt", "2-log.txt", "attachment-3", "attachment-4"]);
        assert_eq!(attachments[1].content, b"../../log.txt");
    }
}
