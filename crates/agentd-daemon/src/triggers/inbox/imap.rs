//! The few things that agentd asks of an IMAP server. None changes the mailbox.
//!
//! The library's own search and fetch take a refusal or a lost connection for an empty answer, which
//! would lose mail. So its responses are read here.

use std::collections::BTreeSet;
use std::time::Duration;

use agentd_config::{Inbox, MailServer};
use agentd_core::units::Timestamp;
use anyhow::{Context, Result, bail};
use async_imap::imap_proto::{
    AttributeValue, Capability, MailboxDatum, RequestId, Response, ResponseCode, Status,
};
use chrono::DateTime;
use tokio::time::timeout;

use super::login::{Session, log_in};

const LOGIN_LIMIT: Duration = Duration::from_secs(30);
/// Long enough for the largest mail on a slow line.
const COMMAND_LIMIT: Duration = Duration::from_secs(180);
/// Routers forget a silent connection, and only a command shows that.
const LONGEST_IDLE: Duration = Duration::from_mins(5);

pub struct Imap {
    session: Session,
    /// `None` if the server announces new mail.
    poll: Option<Duration>,
    /// Some servers repeat this count, so only a higher one is news.
    mail_count: u32,
    /// Whether mail has been announced since the mailbox was last opened.
    has_news: bool,
}

pub struct Numbering {
    pub uid_validity: u32,
    pub uid_next: u32,
}

pub struct Fetched {
    pub arrived: Timestamp,
    /// Of the whole mail.
    pub size: usize,
    pub bytes: Vec<u8>,
}

/// Logs in and opens the mailbox, as the daemon would. Returns a sentence about it.
pub async fn check_inbox(inbox: &Inbox) -> Result<String> {
    let mut imap = Imap::connect(inbox).await?;
    imap.open().await?;

    let manner = match imap.poll {
        Some(interval) => format!("is polled every {}", humantime::format_duration(interval)),
        None => "announces new mail".into(),
    };
    Ok(format!("{} can log in at {}, which {manner}", inbox.user, inbox.server.host))
}

impl Imap {
    pub async fn connect(inbox: &Inbox) -> Result<Self> {
        let MailServer { host, port, .. } = &inbox.server;
        let session = async { timeout(LOGIN_LIMIT, log_in(inbox)).await.context("no answer")? };
        let session = session.await.with_context(|| format!("the mail server {host}:{port}"))?;
        let mut imap = Self { session, poll: Some(inbox.poll), mail_count: 0, has_news: false };

        let is_idle = |it: &Capability| matches!(it, Capability::Atom(name) if name.eq_ignore_ascii_case("IDLE"));
        let mut can_idle = false;
        imap.ask("CAPABILITY", |response| {
            can_idle |= matches!(response, Response::Capabilities(all) if all.iter().any(is_idle));
        })
        .await?;
        if can_idle {
            imap.poll = None;
        }
        Ok(imap)
    }

    pub async fn open(&mut self) -> Result<Numbering> {
        let (mut uid_validity, mut uid_next) = (None, None);
        self.ask("EXAMINE INBOX", |response| {
            let Response::Data { outcome, .. } = response else { return };
            match outcome.code {
                Some(ResponseCode::UidValidity(number)) => uid_validity = Some(number),
                Some(ResponseCode::UidNext(number)) => uid_next = Some(number),
                _ => {}
            }
        })
        .await?;
        self.has_news = false;

        let uid_validity = uid_validity.context("the mail server gives no UIDVALIDITY")?;
        Ok(Numbering { uid_validity, uid_next: uid_next.unwrap_or(u32::MAX) })
    }

    pub async fn search(&mut self, criteria: &str) -> Result<BTreeSet<u32>> {
        let mut found = BTreeSet::new();
        self.ask(&format!("UID SEARCH {criteria}"), |response| {
            if let Response::MailboxData(MailboxDatum::Search(uids)) = response {
                found.extend(uids);
            }
        })
        .await?;
        Ok(found)
    }

    /// Up to one byte more than `limit` of a section. `None` if the mail has been deleted.
    pub async fn fetch(
        &mut self,
        uid: u32,
        section: &str,
        limit: usize,
    ) -> Result<Option<Fetched>> {
        let items = format!("INTERNALDATE RFC822.SIZE BODY.PEEK[{section}]<0.{}>", limit + 1);
        let (mut date, mut size, mut bytes) = (String::new(), 0, None);
        self.ask(&format!("UID FETCH {uid} ({items})"), |response| {
            let Response::Fetch(_, attributes) = response else { return };
            for attribute in attributes {
                match attribute {
                    AttributeValue::InternalDate(text) => date = text.trim().to_owned(),
                    AttributeValue::Rfc822Size(number) => size = *number as usize,
                    AttributeValue::BodySection { data: Some(data), .. } => {
                        bytes = Some(data.to_vec());
                    }
                    _ => {}
                }
            }
        })
        .await?;

        let Some(bytes) = bytes else { return Ok(None) };
        let arrived = DateTime::parse_from_str(&date, "%d-%b-%Y %H:%M:%S %z")
            .with_context(|| format!("the mail server gives {date:?} as a mail's time"))?;
        Ok(Some(Fetched { arrived: arrived.to_utc().into(), size, bytes }))
    }

    /// Returns when there may be new mail, or once `interruption` has come.
    pub async fn wait(&mut self, interruption: impl Future<Output = ()>) -> Result<()> {
        let pause = self.poll.unwrap_or(LONGEST_IDLE);
        let interruption = async { drop(timeout(pause, interruption).await) };
        if self.has_news {
            return Ok(());
        }
        if self.poll.is_some() {
            interruption.await;
            return Ok(());
        }

        let id = self.session.run_command("IDLE").await?;
        let has_begun = |response: &Response, _| matches!(response, Response::Continue(_));
        let begun = timeout(COMMAND_LIMIT, self.read_until(&id, has_begun)).await;
        begun.context("the mail server does not answer")??;

        if !self.has_news {
            tokio::select! {
                news = self.read_until(&id, |_, has_news| has_news) => news?,
                () = interruption => {}
            }
        }
        self.session.run_command_untagged("DONE").await?;
        self.finish(&id, |_| {}).await
    }

    async fn ask(&mut self, command: &str, take: impl FnMut(&Response) + Send) -> Result<()> {
        let id = self.session.run_command(command).await?;
        self.finish(&id, take).await
    }

    async fn finish(
        &mut self,
        id: &RequestId,
        mut take: impl FnMut(&Response) + Send,
    ) -> Result<()> {
        let read_all = self.read_until(id, |response, _| {
            take(response);
            false
        });
        timeout(COMMAND_LIMIT, read_all).await.context("the mail server does not answer")?
    }

    /// Reads until the command has ended, or `is_enough` says so of a response and `has_news`.
    async fn read_until(
        &mut self,
        id: &RequestId,
        mut is_enough: impl FnMut(&Response, bool) -> bool + Send,
    ) -> Result<()> {
        loop {
            // The library's error would quote the mail that it was reading.
            let response = self.session.read_response().await.map_err(|error| error.kind());
            let response = match response {
                Ok(Some(response)) => response,
                Ok(None) => bail!("the mail server has closed the connection"),
                Err(kind) => bail!("cannot read from the mail server: {kind}"),
            };

            self.count(response.parsed());
            match response.parsed() {
                Response::Done { tag, status: Status::Ok, .. } if tag == id => return Ok(()),
                Response::Done { outcome, .. } => {
                    let words = outcome.information.as_deref().unwrap_or_default();
                    bail!("the mail server refuses a command: {words:.200}");
                }
                other if is_enough(other, self.has_news) => return Ok(()),
                _ => {}
            }
        }
    }

    fn count(&mut self, response: &Response) {
        match response {
            Response::MailboxData(MailboxDatum::Exists(count)) => {
                self.has_news |= *count > self.mail_count;
                self.mail_count = *count;
            }
            Response::Expunge(_) => self.mail_count = self.mail_count.saturating_sub(1),
            _ => {}
        }
    }
}
