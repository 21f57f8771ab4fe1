//! Does what one mail asks for, or leaves a trace of why not.

use std::sync::{Arc, Mutex};

use agentd_config::{Channel, Config};
use agentd_core::mail::{
    Attachment, Content, Header, Key, MAX_MAIL_BYTES, Pace, Rules, Topic, Verdict,
};
use agentd_core::names::ProfileName;
use agentd_core::summary::Trigger;
use agentd_core::talk::Say;
use agentd_core::text::shorten;
use agentd_core::units::show_size;
use agentd_protocol::api::{Input, RunRequest, SkippedFire};
use anyhow::Result;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use crate::clock::now;
use crate::config::CurrentConfig;
use crate::queue::Intake;
use crate::refusal::Refusal;
use crate::store::ledger::Ledger;
use crate::store::pauses::Pauses;
use crate::tasks::{History, Mailbox, own_uid};
use crate::triggers::skipped::note_skipped;

pub struct Clerk {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub pauses: Arc<Pauses>,
    pub intake: Arc<Intake>,
    pub mailbox: Arc<Mailbox>,
    pub pace: Mutex<Pace>,
}

pub struct Mail {
    pub uid: u32,
    pub header: Header,
    pub size: usize,
}

/// Why a mail that counts cannot act yet.
pub struct Delay {
    profile: ProfileName,
    reason: String,
}

enum Obstacle {
    ForGood(String),
    ForNow(String),
    /// Not this mail's fault, so the look at the inbox ends.
    Connection(anyhow::Error),
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(reason) | Refusal::Unknown(reason) => Self::ForGood(reason),
            passing => Self::ForNow(passing.to_string()),
        }
    }
}

/// Fetches the whole mail, unless that has been deleted. It is awaited only for mail that counts.
pub trait Whole: Future<Output = Result<Option<Vec<u8>>>> + Send {}

impl<T: Future<Output = Result<Option<Vec<u8>>>> + Send> Whole for T {}

impl Mail {
    /// Without its subject, since this may be a person's own mailbox.
    pub fn log_ignored(&self, reason: &str) {
        let from = self.sender();
        tracing::info!(event = "inbox.ignored", uid = self.uid, from, reason, "mail ignored");
    }

    fn sender(&self) -> String {
        shorten(self.header.from.as_ref().map_or("", |from| from.as_str()), 100).into_owned()
    }

    /// The id of what it brings about, and what it says.
    async fn read(&self, whole: impl Whole) -> Result<(Uuid, Content), Obstacle> {
        if self.size > MAX_MAIL_BYTES {
            let limit = show_size(MAX_MAIL_BYTES as u64);
            return Err(Obstacle::ForGood(format!("it is larger than {limit}")));
        }
        let whole = whole.await.map_err(Obstacle::Connection)?;
        let whole = whole.ok_or_else(|| Obstacle::ForGood("it has been deleted".into()))?;

        let id = self.header.action_id(&whole);
        let content = spawn_blocking(move || Content::parse(&whole)).await;
        let content = content.unwrap_or_else(|_panic| Err("it cannot be read".into()));
        Ok((id, content.map_err(Obstacle::ForGood)?))
    }
}

impl Clerk {
    /// Without a delay, the mail has been dealt with.
    pub async fn handle(&self, mail: &Mail, key: &Key, whole: impl Whole) -> Result<Option<Delay>> {
        let verdict = rules(&self.config.get(), key).judge(&mail.header);
        let (profile, acted) = match verdict {
            Verdict::Ignored(reason) => {
                mail.log_ignored(&reason);
                return Ok(None);
            }
            Verdict::Refused { profile, reason } => (profile, Err(Obstacle::ForGood(reason))),
            Verdict::Start { profile, title } => {
                let started = self.start(mail, &profile, title, whole).await;
                (profile, started)
            }
            Verdict::Reply(topic) => {
                let Some(task) = History::read_all(&self.ledger, &[topic.task_id]).await?.pop()
                else {
                    mail.log_ignored("the task that it replies to has been pruned");
                    return Ok(None);
                };
                (task.latest().summary.profile.clone(), self.reply(mail, topic, whole).await)
            }
        };

        match acted {
            Ok(()) => Ok(None),
            Err(Obstacle::ForGood(reason)) => {
                self.note(mail, profile, &format!("was refused: {reason}")).await;
                Ok(None)
            }
            Err(Obstacle::ForNow(reason)) => Ok(Some(Delay { profile, reason })),
            Err(Obstacle::Connection(error)) => Err(error),
        }
    }

    pub async fn note_delay(&self, mail: &Mail, Delay { profile, reason }: Delay) {
        self.note(mail, profile, &format!("waits in the inbox: {reason}")).await;
    }

    async fn note(&self, mail: &Mail, profile: ProfileName, fate: &str) {
        let subject = shorten(&mail.header.subject, 60);
        let cause = format!("the mail {subject:?} from {} {fate}", mail.sender());
        note_skipped(&self.ledger, SkippedFire { profile, timestamp: now(), cause }).await;
    }

    async fn start(
        &self,
        mail: &Mail,
        profile: &ProfileName,
        title: String,
        whole: impl Whole,
    ) -> Result<(), Obstacle> {
        if self.pauses.holds(profile) {
            return Err(Obstacle::ForNow("the profile is paused".into()));
        }
        let admitted = self.pace.lock().unwrap().admit_task(profile, now());
        admitted.map_err(Obstacle::ForNow)?;

        let (session_id, Content { text, attachments }) = mail.read(whole).await?;
        let title = Some(title).filter(|title| !title.is_empty());
        let input = |Attachment { name, content }| Input { name, content };
        let request = RunRequest {
            session_id: Some(session_id),
            profile: profile.to_string(),
            request: if text.is_empty() { title.clone() } else { Some(text) },
            title,
            inputs: attachments.into_iter().map(input).collect(),
            ..RunRequest::default()
        };
        self.intake.submit(request, Trigger::Mail).await?;

        let from = mail.sender();
        tracing::info!(event = "inbox.started", uid = mail.uid, from, %session_id, "mail taken");
        Ok(())
    }

    async fn reply(
        &self,
        mail: &Mail,
        Topic { task_id, question_id }: Topic,
        whole: impl Whole,
    ) -> Result<(), Obstacle> {
        let admitted = self.pace.lock().unwrap().check_reply(task_id, now());
        admitted.map_err(Obstacle::ForGood)?;

        let (message_id, Content { text, .. }) = mail.read(whole).await?;
        if text.is_empty() {
            return Err(Obstacle::ForGood("it has only quoted text and a signature".into()));
        }
        let message = Say { text, to_inbox: true, message_id: Some(message_id), ..Say::default() };
        let answer = Say { question_id, to_inbox: question_id.is_none(), ..message.clone() };
        let said = match self.mailbox.say(task_id, answer, own_uid()).await {
            // The question no longer waits, and these words are not meant for a newer one.
            Err(Refusal::Invalid(_)) => self.mailbox.say(task_id, message, own_uid()).await?,
            said => said?,
        };
        self.pace.lock().unwrap().count_reply(task_id, now());

        let (from, is_answer) = (mail.sender(), said.answers.is_some());
        tracing::info!(
            event = "inbox.replied", uid = mail.uid, from, %task_id, is_answer, "mail taken"
        );
        Ok(())
    }
}

fn rules<'a>(config: &'a Config, key: &'a Key) -> Rules<'a> {
    let receivers = config.notify.iter().filter_map(|receiver| match &receiver.channel {
        Channel::Email(email) => email.to.parse().ok(),
        _ => None,
    });
    let profiles = config.profiles.iter().filter(|profile| !profile.mail_senders.is_empty());
    Rules {
        key,
        receivers: receivers.collect(),
        authserv_id: config.inbox.as_ref().and_then(|inbox| inbox.authserv_id.as_deref()),
        profiles: profiles.map(|profile| (&profile.name, &profile.mail_senders[..])).collect(),
    }
}
