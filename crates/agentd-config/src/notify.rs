//! `[[notify]]`.

use std::collections::BTreeSet;

use agentd_core::mail::Address;
use agentd_core::names::VariableName;
use agentd_core::notice::{Interest, Occasion};
use agentd_core::secret::Secret;
use agentd_core::summary::Summary;
use agentd_core::text::short_digest;
use url::Url;

use crate::host::Host;
use crate::mail_server::{Encryption, MailServer, Protocol};
use crate::reader::{Table, argv, list_of};
use crate::source::source_variable;

#[derive(Clone, Debug)]
pub struct Receiver {
    pub channel: Channel,
    pub on: Vec<Interest>,
}

#[derive(Clone, Debug)]
pub enum Channel {
    /// A chat service's URL is its password.
    Webhook {
        url: Secret,
        format: Format,
    },
    Command(Vec<String>),
    Email(Email),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Format {
    Json,
    #[strum(serialize = "slack", serialize = "zulip")]
    Slack,
    Ntfy,
}

#[derive(Clone, Debug)]
pub struct Email {
    pub to: String,
    pub from: String,
    pub host: String,
    pub port: u16,
    pub encryption: Encryption,
    pub login: Option<(String, VariableName)>,
}

impl Receiver {
    pub fn wants(&self, occasion: Occasion, summary: &Summary) -> bool {
        let outcome = summary.result.as_ref().map(|result| result.ending.outcome);
        self.on.iter().any(|interest| interest.covers(occasion, outcome))
    }

    /// The same for the same settings, wherever it stands in the file.
    ///
    /// The outbox stores this, so it must not change: the names of the types, fields and variants
    /// that `Debug` prints here are a stored format. A test pins the values.
    pub fn identity(&self) -> String {
        let url = if let Channel::Webhook { url, .. } = &self.channel { url.expose() } else { "" };

        // The default has grown since the first release, and a config without `on` has not changed.
        let mut stored = self.clone();
        if stored.on == Interest::USUAL {
            stored.on.retain(|interest| *interest != Interest::Occasion(Occasion::Outage));
        }
        short_digest(format!("{stored:?} {url}").as_bytes())
    }
}

pub(crate) fn read(top: &mut Table, host: &Host) -> Vec<Receiver> {
    let mut identities = BTreeSet::new();
    top.tables("notify", "[[notify]]", |table| {
        let channel = read_channel(table, host);
        let on = table.get("on", list_of).unwrap_or(Interest::USUAL.into());

        let receiver = Receiver { channel: channel?, on };
        if !identities.insert(receiver.identity()) {
            table.refuse("on", "this repeats an earlier receiver; remove it");
        }
        Some(receiver)
    })
}

fn read_channel(table: &mut Table, host: &Host) -> Option<Channel> {
    let url = table.text("webhook", webhook_url);
    let format = table.choice("format", "write json, slack, zulip or ntfy").unwrap_or(Format::Json);
    let webhook = url.map(|url| Channel::Webhook { url, format });
    let command = table.get("command", argv).map(|words| Channel::Command(host.command(words)));
    let email = table.table("email", "email", read_email).flatten().map(Channel::Email);

    if !table.has_exactly_one_of(&["webhook", "command", "email"]) {
        table.refuse("on", "a receiver needs exactly one of webhook, command and email");
    }
    if table.has("format") && !table.has("webhook") {
        table.refuse("format", "only a webhook has a format");
    }
    webhook.or(command).or(email)
}

fn read_email(table: &mut Table) -> Option<Email> {
    table.require(&["to"]);
    let to = table.text("to", address);
    let from = table.text("from", address);
    let local = MailServer { host: "localhost".into(), port: 25, encryption: Encryption::None };
    let server = table.text("smtp", |text| MailServer::parse(text, Protocol::SMTP));
    let MailServer { host, port, encryption } = server.unwrap_or(local);

    let user = table.text("user", |text| Ok(text.trim().to_owned()));
    let password = table.text("password_source", source_variable);
    if table.has("user") != table.has("password_source") {
        table.refuse("user", "user and password_source go together");
    }

    let to = to?;
    let from = from.unwrap_or_else(|| to.clone());
    Some(Email { to, from, host, port, encryption, login: user.zip(password) })
}

fn webhook_url(text: &str) -> Result<Secret, String> {
    match Url::parse(text.trim()) {
        Ok(url) if ["http", "https"].contains(&url.scheme()) => {
            Secret::new(String::from(url).into())
        }
        _ => Err("write an https:// or http:// URL".into()),
    }
}

/// It keeps its letter case, which is part of the receiver's identity.
fn address(text: &str) -> Result<String, String> {
    text.parse::<Address>()?;
    Ok(text.trim().to_owned())
}
