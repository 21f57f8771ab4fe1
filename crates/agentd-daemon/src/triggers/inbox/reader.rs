//! Keeps a connection to the inbox, and reads each mail once.
//!
//! A mail acts before the cursor that has passed it is stored. After a kill in between it is read
//! again, and its id then makes it a repeat.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::Inbox;
use agentd_core::admission::back_off;
use agentd_core::mail::{Cursor, Header, MAX_HEADER_BYTES, MAX_MAIL_BYTES};
use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::clerk::{Clerk, Mail};
use super::imap::Imap;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::store::mail::MailStore;
use crate::store::pauses::Pauses;

const RETRY_HELD_AFTER: Duration = Duration::from_secs(60);
/// A connection that has lasted so long ends a series of failures.
const STEADY_AFTER: Duration = Duration::from_secs(60);

pub struct InboxReader {
    pub config: CurrentConfig,
    pub store: Arc<MailStore>,
    pub pauses: Arc<Pauses>,
    pub clerk: Clerk,
}

impl InboxReader {
    pub async fn run(self: Arc<Self>) {
        let mut configs = self.config.subscribe();
        let mut failures = 0;
        loop {
            let inbox = configs.borrow_and_update().inbox.clone();
            let Some(inbox) = inbox else {
                let _ = configs.changed().await;
                continue;
            };
            let began = Instant::now();
            let Err(error) = self.serve(&inbox).await else {
                failures = 0;
                continue;
            };
            if began.elapsed() > STEADY_AFTER {
                failures = 0;
            }

            let cause = format!("{error:#}");
            tracing::warn!(event = "inbox.failed", cause, "cannot read the inbox; trying again");
            let _ = timeout(back_off(failures), configs.changed()).await;
            failures += 1;
        }
    }

    /// Returns once the config has another inbox, or none.
    async fn serve(&self, inbox: &Inbox) -> Result<()> {
        let mut configs = self.config.subscribe();
        let mut pauses = self.pauses.subscribe();
        let mut cursor = self.cursor_for(inbox).await?;

        let replaced =
            async { drop(configs.wait_for(|it| it.inbox.as_ref() != Some(inbox)).await) };
        let mut imap = tokio::select! {
            imap = Imap::connect(inbox) => imap?,
            () = replaced => return Ok(()),
        };
        tracing::info!(event = "inbox.connected", host = inbox.server.host, "reading the inbox");

        while self.config.get().inbox.as_ref() == Some(inbox) {
            let before = cursor.clone();
            let looked = self.look(&mut imap, &mut cursor).await;
            if cursor != before {
                self.store.put_cursor(&cursor).await?;
            }
            looked?;

            let interruption = async {
                tokio::select! {
                    _ = configs.changed() => {}
                    _ = pauses.changed(), if cursor.is_holding() => {}
                    () = sleep(RETRY_HELD_AFTER), if cursor.is_holding() => {}
                }
            };
            imap.wait(interruption).await?;
        }
        Ok(())
    }

    /// First use is now, even if the first login is much later.
    async fn cursor_for(&self, inbox: &Inbox) -> Result<Cursor> {
        let account = format!("{} at {}", inbox.user, inbox.server.host);
        if let Some(cursor) = self.store.cursor().await?.filter(|it| it.account == account) {
            return Ok(cursor);
        }
        let cursor = Cursor::new(account, now());
        self.store.put_cursor(&cursor).await?;
        Ok(cursor)
    }

    async fn look(&self, imap: &mut Imap, cursor: &mut Cursor) -> Result<()> {
        let numbering = imap.open().await?;
        cursor.open(numbering.uid_validity, numbering.uid_next);

        let found = imap.search(&cursor.search()).await?;
        for uid in cursor.unread(found) {
            self.read(imap, cursor, uid).await?;
        }
        cursor.close(now());
        Ok(())
    }

    async fn read(&self, imap: &mut Imap, cursor: &mut Cursor, uid: u32) -> Result<()> {
        let Some(fetched) = imap.fetch(uid, "HEADER", MAX_HEADER_BYTES).await? else {
            cursor.pass(uid);
            return Ok(());
        };
        let fingerprint = Cursor::fingerprint(&fetched.bytes, fetched.size);
        if cursor.knows(fingerprint) {
            cursor.pass(uid);
            return Ok(());
        }

        // Anyone can send a header, so a panic of the parser must end no more than this mail.
        let header = spawn_blocking(move || Header::parse(&fetched.bytes)).await;
        let mail = Mail { uid, header: header.unwrap_or_default(), size: fetched.size };
        if cursor.is_old(uid, fetched.arrived, mail.header.date) {
            mail.log_ignored("it is from before the inbox's first use, or over a week old");
            cursor.pass(uid);
            return Ok(());
        }

        let whole = async { Ok(imap.fetch(uid, "", MAX_MAIL_BYTES).await?.map(|it| it.bytes)) };
        match self.clerk.handle(&mail, self.store.key().await?, whole).await? {
            None => cursor.settle(uid, fingerprint, now()),
            Some(delay) => {
                if cursor.hold(uid) {
                    self.clerk.note_delay(&mail, delay).await;
                }
            }
        }
        crate::memory::note_work();
        Ok(())
    }
}
