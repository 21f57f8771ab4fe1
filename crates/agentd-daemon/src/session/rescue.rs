//! A panic in a session's task ends that session, with its work saved, and nothing else.

use std::sync::Arc;

use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use tokio::task::JoinError;

use super::{Live, Session, Trouble};
use crate::Daemon;
use crate::store::ledger::Entry;

/// Runs the session, and returns the retry to queue. An error leaves it to the next daemon.
pub async fn supervise(session: Session) -> Result<Option<Entry>, JoinError> {
    let (daemon, live, id) = (Arc::clone(&session.daemon), Arc::clone(&session.live), session.id());
    let panic = match tokio::spawn(session.run()).await {
        Ok(retry) => return Ok(retry),
        Err(panic) => panic,
    };
    let rescue = tear_down(daemon, Arc::clone(&live), id, explain(id, &panic));
    tokio::spawn(rescue).await.inspect_err(|panic| {
        let trouble = Trouble::Sealing(explain(id, panic));
        live.status.send_modify(|status| status.trouble = Some(trouble));
    })
}

async fn tear_down(
    daemon: Arc<Daemon>,
    live: Arc<Live>,
    id: SessionId,
    reason: String,
) -> Option<Entry> {
    // The failed task's gateway would go on writing to the record.
    let passage = live.status.borrow().passage.clone();
    if let Some(passage) = passage {
        passage.close().await;
    }

    let mut entry = daemon.ledger.unfinished_entry(id)?;
    if !matches!(entry.phase, Phase::Ended(_)) {
        entry.phase = Phase::Ended(Ending::because(Outcome::Interrupted, reason));
    }
    Session::new(daemon, entry, live).run().await
}

fn explain(session_id: SessionId, panic: &JoinError) -> String {
    let cause = format!("agentd has a fault, please report it: {panic}");
    tracing::error!(event = "runner.panic", %session_id, cause, "the session's task failed");
    cause
}
