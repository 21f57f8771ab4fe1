//! Delivers what is in the outbox.

use std::sync::Arc;
use std::time::Duration;

use agentd_config::Config;
use agentd_core::admission::back_off;
use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::deliver::deliver;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::store::ledger::Ledger;
use crate::store::mail::MailStore;

const GIVE_UP_AFTER: Duration = Duration::from_secs(7 * 86_400);

pub struct Courier {
    pub config: CurrentConfig,
    pub ledger: Ledger,
    pub mail: Arc<MailStore>,
    /// Changes when the outbox has something new.
    pub news: watch::Receiver<()>,
}

impl Courier {
    /// Each receiver has a task of its own, so a dead one delays nothing else.
    pub async fn run(self: Arc<Self>) {
        let mut configs = self.config.subscribe();
        loop {
            let config = Arc::clone(&configs.borrow_and_update());
            let mut tasks = JoinSet::new();
            for place in 0..config.notify.len() {
                tasks.spawn(Arc::clone(&self).serve(Arc::clone(&config), place));
            }

            // A delivery under way is cut short only if the receivers have changed.
            let changed = async {
                drop(configs.wait_for(|new| identities(new) != identities(&config)).await)
            };
            tokio::select! {
                () = changed => {}
                Some(Err(failed)) = tasks.join_next() => panic!("{failed}"),
            }
            tasks.shutdown().await;
        }
    }

    /// Serves the receiver at `place` in the config.
    async fn serve(self: Arc<Self>, config: Arc<Config>, place: usize) {
        let mut news = self.news.clone();
        let mut failures = 0;
        loop {
            let Err(error) = self.deliver_next(&config, place, &mut news).await else {
                failures = 0;
                continue;
            };
            failures += 1;
            let given_up = self.ledger.drop_notices_before(now().minus(GIVE_UP_AFTER)).await;
            tracing::warn!(
                event = "notify.failed",
                receiver = place + 1,
                cause = format!("{error:#}"),
                given_up = given_up.unwrap_or(0),
                "a notice was not delivered; trying again"
            );
            // A new notice need not wait for one that the receiver will never take.
            sleep(back_off(0)).await;
            let _ = timeout(back_off(failures) - back_off(0), news.changed()).await;
        }
    }

    /// Waits for news if there is nothing to deliver.
    async fn deliver_next(
        &self,
        config: &Config,
        place: usize,
        news: &mut watch::Receiver<()>,
    ) -> Result<()> {
        let next = self.ledger.next_notice(&identities(config), place).await?;
        let Some((position, notice)) = next else { return Ok(news.changed().await?) };

        let receiver = &config.notify[place];
        let mut delivered = Ok(());
        // It may have been meant for a receiver that stood at this place before.
        if receiver.wants(notice.event, &notice.session.summary) {
            delivered = deliver(&receiver.channel, &notice, &self.config.get(), &self.mail).await;
        }
        self.ledger.settle_notice(position, delivered.is_ok()).await?;
        delivered
    }
}

fn identities(config: &Config) -> Vec<String> {
    config.notify.iter().map(|receiver| receiver.identity()).collect()
}
