//! A notice as a mail.

use agentd_config::{Email, Encryption, Inbox};
use agentd_core::mail::{Address, Key, Topic};
use agentd_core::notice::{Occasion, question_notice};
use agentd_core::text::{printable, shorten};
use agentd_protocol::notice::Notice;
use anyhow::{Result, anyhow};
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use uuid::Uuid;

use crate::credentials::from_variable;

/// They ask responders to stay silent: RFC 3834's, and Exchange's.
const AUTOMATIC: [(&str, &str); 2] =
    [("Auto-Submitted", "auto-generated"), ("X-Auto-Response-Suppress", "OOF, AutoReply")];

pub async fn send(email: &Email, notice: &Notice, inbox: Option<&Inbox>, key: &Key) -> Result<()> {
    type Smtp = AsyncSmtpTransport<Tokio1Executor>;
    let message = compose(email, notice, inbox, key)?;

    let mut smtp = match email.encryption {
        Encryption::None => Smtp::builder_dangerous(&email.host),
        Encryption::StartTls => Smtp::starttls_relay(&email.host)?,
        Encryption::Tls => Smtp::relay(&email.host)?,
    };
    if let Some((user, source)) = &email.login {
        smtp = smtp.credentials((user.as_str(), from_variable(source)?.expose()).into());
    }
    smtp.port(email.port).build().send(message).await?;
    Ok(())
}

fn compose(email: &Email, notice: &Notice, inbox: Option<&Inbox>, key: &Key) -> Result<Message> {
    let recipient: Address = email.to.parse().map_err(anyhow::Error::msg)?;
    let topic =
        Topic { task_id: notice.session.summary.task_id(), question_id: question_of(notice) };
    let serial = getrandom::u32().map_err(|error| anyhow!("{error}"))?;
    let thread = key.thread_id(topic.task_id, &recipient);

    let mut builder = Message::builder()
        .from(email.from.parse()?)
        .to(email.to.parse()?)
        .subject(subject(notice))
        .message_id(Some(key.message_id(topic, serial, &recipient)))
        .in_reply_to(thread.clone())
        .references(thread)
        .header(ContentType::TEXT_PLAIN);
    for (name, value) in AUTOMATIC {
        let name = HeaderName::new_from_ascii_str(name);
        builder = builder.raw_header(HeaderValue::new(name, value.into()));
    }

    let Some(inbox) = inbox else { return Ok(builder.body(notice.body())?) };
    if let Some(address) = &inbox.address {
        builder = builder.reply_to(address.as_str().parse()?);
    }
    let purpose = if topic.question_id.is_some() { "answer" } else { "write to the task" };
    Ok(builder.body(format!("{}\n\nReply to this mail to {purpose}.", notice.body()))?)
}

/// The question that a reply to this notice answers.
fn question_of(Notice { event, text, session, .. }: &Notice) -> Option<Uuid> {
    let open = session.questions.iter().zip(&session.question_ids);
    let mut meant = open.filter(|(question, _)| match event {
        Occasion::Question => *text == question_notice(session.summary.task_id(), question),
        // Of a session that has ended with a question.
        Occasion::Success => true,
        _ => false,
    });
    meant.next_back().map(|(_, id)| *id)
}

/// The same for all of a task's notices, or Gmail would split the thread.
fn subject(notice: &Notice) -> String {
    let summary = &notice.session.summary;
    let (task, title) = (summary.task_id().to_string(), summary.title());
    format!("agentd: {}, task {task:.8}: {}", summary.profile, printable(&shorten(&title, 100)))
}
