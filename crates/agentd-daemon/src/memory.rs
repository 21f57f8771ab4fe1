//! Gives memory back to the system once the daemon has come to rest.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

/// Idle threads hold some of the memory, and retire after ten seconds.
const QUIET: Duration = Duration::from_secs(11);
/// A daemon that is scraped or watched is never quiet for that long.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

static WORK: Notify = Notify::const_new();

/// Call this after anything that may have taken much memory.
pub fn note_work() {
    WORK.notify_one();
}

pub async fn give_memory_back() {
    loop {
        let quiet = async { while timeout(QUIET, WORK.notified()).await.is_ok() {} };
        let has_settled = timeout(LONGEST_WAIT, quiet).await.is_ok();
        agentd_host::memory::release();
        if has_settled {
            WORK.notified().await;
        }
    }
}
