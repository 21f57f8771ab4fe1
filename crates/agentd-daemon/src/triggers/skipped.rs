//! A trigger that starts no run leaves a trace for the operator.

use agentd_protocol::api::SkippedFire;

use crate::store::ledger::Ledger;

pub async fn note_skipped(ledger: &Ledger, fire: SkippedFire) {
    tracing::info!(
        event = "scheduler.fire_skipped", profile = %fire.profile, cause = fire.cause, "fire skipped"
    );
    if let Err(error) = ledger.note_skipped(fire).await {
        let cause = format!("{error:#}");
        tracing::warn!(event = "scheduler.not_noted", cause, "cannot note a skipped fire");
    }
}
