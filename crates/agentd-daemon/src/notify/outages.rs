//! Tells the operator of each outage, once.

use std::sync::Arc;

use agentd_core::notice::Occasion;

use super::notifier::Notifier;
use crate::outages::Outages;

pub async fn announce_outages(notifier: Arc<Notifier>, outages: Arc<Outages>) {
    let mut news = outages.news();
    loop {
        while let Some((session_id, outage)) = outages.untold() {
            notifier.post_persistently(session_id, Occasion::Outage, &outage.announcement()).await;
            outages.note_told(&outage.obstacle);
        }
        if news.changed().await.is_err() {
            return;
        }
    }
}
