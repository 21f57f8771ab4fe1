//! `[inbox]`.

use std::time::Duration;

use agentd_core::mail::Address;
use agentd_core::names::VariableName;
use agentd_core::units::parse_duration;

use crate::mail_server::{MailServer, Protocol};
use crate::reader::Table;
use crate::source::source_variable;

const DEFAULT_POLL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Inbox {
    pub server: MailServer,
    pub user: String,
    pub password_source: VariableName,
    /// Where replies to notices are to go. Without it, they go to a notice's `from`.
    pub address: Option<Address>,
    pub authserv_id: Option<String>,
    /// For a server that does not announce new mail.
    pub poll: Duration,
}

/// What a profile's `mail` needs of the table. It is known even if the table has other problems.
#[derive(Clone, Copy, Default)]
pub enum Presence {
    #[default]
    Absent,
    RepliesOnly,
    Complete,
}

pub(crate) fn read(top: &mut Table) -> (Option<Inbox>, Presence) {
    let read = top.table("inbox", "[inbox]", |table| {
        let is_complete = table.has("authserv_id");
        (read_table(table), if is_complete { Presence::Complete } else { Presence::RepliesOnly })
    });
    read.unwrap_or_default()
}

fn read_table(table: &mut Table) -> Option<Inbox> {
    table.require(&["imap", "user", "password_source"]);
    let server = table.text("imap", |text| MailServer::parse(text, Protocol::IMAP));
    let user = table.text("user", user_name);
    let password_source = table.text("password_source", source_variable);
    let address = table.word("address");
    let authserv_id = table.text("authserv_id", authserv_id);
    let poll = table.text("poll", interval).unwrap_or(DEFAULT_POLL);

    let user = user?;
    let address = address.or_else(|| user.parse().ok());
    Some(Inbox {
        server: server?,
        user,
        password_source: password_source?,
        address,
        authserv_id,
        poll,
    })
}

fn user_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || name.contains(char::is_control) {
        return Err("write the name with which you log in to the mail server".into());
    }
    Ok(name.to_owned())
}

fn authserv_id(text: &str) -> Result<String, String> {
    // People copy it from a header, with what ends it there.
    let id = text.trim().trim_end_matches(';');
    if id.is_empty() || id.contains(|c: char| c.is_whitespace() || ";=*".contains(c)) {
        return Err("write the first word of the Authentication-Results header that your mail \
                    server adds, such as mx.example.com"
            .into());
    }
    Ok(id.to_ascii_lowercase())
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval < Duration::from_secs(1) {
        return Err("the shortest is 1s".into());
    }
    Ok(interval)
}
