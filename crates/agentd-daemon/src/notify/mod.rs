//! Tells the operator: puts notices into the outbox, and delivers them from there.

mod deliver;

use std::sync::Arc;
use std::time::Duration;

use agentd_config::Config;
use agentd_core::admission::back_off;
use agentd_core::names::SessionId;
use agentd_core::notice::Occasion;
use agentd_core::summary::SessionResult;
use agentd_protocol::notice::Notice;
use anyhow::Context;
use tokio::task::JoinSet;

use super::Daemon;
use super::background::keep_trying;
use crate::now;
use crate::store::ledger::{Entry, OutboxItem};

const GIVE_UP_AFTER: Duration = Duration::from_secs(7 * 86_400);

/// Each receiver has a task of its own, so a dead one delays nothing else.
pub async fn run(daemon: Arc<Daemon>) {
    let mut configs = daemon.config.subscribe();
    loop {
        let config = Arc::clone(&configs.borrow_and_update());
        let mut couriers: JoinSet<()> = (0..config.notify.len())
            .map(|place| carry(Arc::clone(&daemon), Arc::clone(&config), place))
            .collect();
        // A delivery under way is cut short only if the receivers have changed.
        let changed =
            async { drop(configs.wait_for(|new| identities(new) != identities(&config)).await) };
        tokio::select! {
            () = changed => {}
            Some(Err(failed)) = couriers.join_next() => panic!("{failed}"),
        }
        couriers.shutdown().await;
    }
}

fn identities(config: &Config) -> Vec<String> {
    config.notify.iter().map(|receiver| receiver.identity()).collect()
}

async fn carry(daemon: Arc<Daemon>, config: Arc<Config>, place: usize) {
    let receivers = identities(&config);
    let (mut mail, mut failures) = (daemon.mail.subscribe(), 0);
    loop {
        let attempt = async {
            let Some((position, notice)) = daemon.ledger.next_notice(&receivers, place).await?
            else {
                return Ok(mail.changed().await?);
            };
            // It may have been meant for a receiver that stood at this place before.
            let delivered = match &config.notify[place] {
                receiver if receiver.wants(notice.event, &notice.session.summary) => {
                    deliver::deliver(&receiver.channel, &notice, &config.folder).await
                }
                _ => Ok(()),
            };
            daemon.ledger.settle_notice(position, delivered.is_ok()).await.and(delivered)
        };
        let Err(error) = attempt.await else {
            failures = 0;
            continue;
        };
        failures += 1;
        let given_up =
            daemon.ledger.drop_notices_before(now().minus(GIVE_UP_AFTER)).await.unwrap_or(0);
        tracing::warn!(
            event = "notify.failed",
            receiver = place + 1,
            cause = format!("{error:#}"),
            given_up,
            "a notice was not delivered; trying again"
        );
        // A new notice need not wait for one that the receiver will never take.
        tokio::time::sleep(back_off(0)).await;
        let _ = tokio::time::timeout(back_off(failures) - back_off(0), mail.changed()).await;
    }
}

impl Daemon {
    /// One for each receiver that wants to hear of it.
    pub(super) fn letters(&self, event: Occasion, text: &str, entry: &Entry) -> Vec<OutboxItem> {
        let config = self.config();
        let interested = config
            .notify
            .iter()
            .enumerate()
            .filter(|(_, receiver)| receiver.wants(event, &entry.summary));
        let notice = || Notice {
            event,
            text: text.to_owned(),
            seal_digest: entry
                .summary
                .seal
                .as_ref()
                .and_then(|_| self.record_of(&entry.summary).seal_digest().ok()),
            session: self.present(entry.clone()),
        };
        interested
            .map(|(place, receiver)| OutboxItem {
                receiver: receiver.identity(),
                place,
                notice: notice(),
            })
            .collect()
    }

    /// Tells of something in a running session, without making that wait.
    pub(super) fn announce(self: &Arc<Self>, id: SessionId, event: Occasion, text: String) {
        let daemon = Arc::clone(self);
        tokio::spawn(async move {
            let post = || async {
                let entry = daemon.ledger.get(id).await?.context("the session is gone")?;
                daemon
                    .ledger
                    .put_with_notices(Vec::new(), daemon.letters(event, &text, &entry))
                    .await
            };
            match keep_trying(post).await {
                Ok(()) => daemon.mail.send_replace(()),
                Err(error) => tracing::warn!(
                    event = "notify.failed",
                    cause = format!("{error:#}"),
                    "a notice was lost"
                ),
            }
        });
    }

    /// The letters about a session's end. A failure that will be retried is not the end.
    pub(super) fn ending_letters(&self, sealed: &Entry) -> Vec<OutboxItem> {
        let Some(SessionResult { ending, retried_as: None, .. }) = &sealed.summary.result else {
            return Vec::new();
        };
        let reason = ending.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let (occasion, more) = match ending.outcome.is_failure() {
            true => (Occasion::Failure, ". The same failure is not reported again today."),
            false => (Occasion::Success, ""),
        };
        self.letters(occasion, &format!("{}{reason}{more}", ending.outcome), sealed)
    }
}
