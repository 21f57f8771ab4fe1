//! A panic in a session's task ends that session, with its work saved, and nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use agentd_config::Config;
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use tokio::task::JoinError;
use tracing::Instrument;

use super::context::Session;
use super::driver::Driver;
use super::ports::Ports;
use crate::live::{Live, Trouble};
use crate::logging::session_span;
use crate::store::ledger::Entry;

/// Runs the session, and returns the retry to queue. An error leaves it to the next daemon.
pub fn supervise(
    ports: Ports,
    config: Arc<Config>,
    entry: Entry,
    live: Arc<Live>,
) -> impl Future<Output = Result<Option<Entry>, JoinError>> {
    let id = entry.summary.session_id;
    let span = session_span(&entry.summary);

    // This runs in the caller's task, so its panic is carried over into the session's.
    let resumed = catch_unwind(AssertUnwindSafe(|| {
        let session = Session::new(ports.clone(), Arc::clone(&config), entry, Arc::clone(&live));
        span.in_scope(|| Driver::resume(session))
    }));
    let driving = async move { resumed.unwrap_or_else(|panic| resume_unwind(panic)).run().await };

    let supervised = async move {
        let panic = match tokio::spawn(driving.in_current_span()).await {
            Ok(retry) => return Ok(retry),
            Err(panic) => panic,
        };
        let rescue = tear_down(ports, config, id, Arc::clone(&live), explain(&panic));
        let rescued = tokio::spawn(rescue.in_current_span()).await;
        if let Err(panic) = &rescued {
            live.set_trouble(Some(Trouble::Sealing(explain(panic))));
        }
        rescued
    };
    supervised.instrument(span)
}

async fn tear_down(
    ports: Ports,
    config: Arc<Config>,
    id: SessionId,
    live: Arc<Live>,
    reason: String,
) -> Option<Entry> {
    // The failed task's connections would go on writing to the record.
    live.disconnect().await;

    let mut entry = ports.bookkeeper.unfinished(id)?;
    if !matches!(entry.phase, Phase::Ended(_)) {
        entry.phase = Phase::Ended(Ending::because(Outcome::Interrupted, reason));
    }
    Driver::resume(Session::new(ports, config, entry, live)).run().await
}

fn explain(panic: &JoinError) -> String {
    let cause = format!("agentd has a fault, please report it: {panic}");
    tracing::error!(event = "runner.panic", cause, "the session's task failed");
    cause
}
