//! What is in a session's record. Nothing of a sealed one is served unless it is as it was sealed.

use agentd_audit::{Fault, Part};
use agentd_core::mask::Masker;
use agentd_core::summary::Summary;
use agentd_host::blocking;
use agentd_protocol::api::{Conversation, ConversationQuery, Verification};
use anyhow::Context;
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio_util::io::ReaderStream;

use super::replies::{Answer, Streamed, Text};
use super::requests::Named;
use super::{ApiError, Query, Shared};
use crate::Daemon;
use crate::intake::Refusal;
use crate::store::ledger::Entry;

const TRAFFIC: [&str; 4] = ["lookup", "connecting", "connection", "model_call"];
const MOST_EVENTS: usize = 1000;

fn check_sealed(Entry { summary, phase, .. }: &Entry) -> Result<(), Refusal> {
    let not_yet = || {
        Refusal::Invalid(format!(
            "session {} is {}; wait until it is sealed",
            summary.session_id,
            phase.state()
        ))
    };
    summary.seal.as_ref().map(drop).ok_or_else(not_yet)
}

async fn faults_in(daemon: &Daemon, summary: &Summary, part: Part) -> anyhow::Result<Vec<Fault>> {
    let (state, audit, summary) = (daemon.state.clone(), daemon.audit.clone(), summary.clone());
    blocking(move || agentd_audit::faults_in(state.root(), audit, &summary, part)).await
}

/// A record without a seal passes, because there is nothing to compare it with.
pub(super) async fn check_intact(
    daemon: &Daemon,
    summary: &Summary,
    part: Part,
) -> Result<(), ApiError> {
    if summary.seal.is_none() {
        return Ok(());
    }
    let faults = faults_in(daemon, summary, part).await?;
    let Some(Fault { problem, .. }) = faults.first() else { return Ok(()) };

    let id = summary.session_id;
    let refusal =
        format!("the record of {id} does not verify ({problem}); see agentd audit verify");
    Err(ApiError::new(StatusCode::CONFLICT, refusal))
}

pub async fn diff(State(daemon): Shared, Named(entry): Named) -> Result<Streamed<Text>, ApiError> {
    check_sealed(&entry)?;
    check_intact(&daemon, &entry.summary, Part::Patches).await?;

    let patches =
        daemon.record_of(&entry.summary).patches().context("cannot read the record's patch")?;
    let bytes =
        stream::iter(patches).flat_map(|patch| ReaderStream::new(tokio::fs::File::from(patch)));
    Ok(Body::from_stream(bytes).into())
}

pub async fn events(State(daemon): Shared, Named(entry): Named) -> Answer<Vec<Value>> {
    check_intact(&daemon, &entry.summary, Part::Events).await?;

    let record = daemon.record_of(&entry.summary);
    let is_wanted = |line: &Value| !TRAFFIC.iter().any(|kind| line["event"] == *kind);
    Ok(Json(blocking(move || record.logged().filter(is_wanted).take(MOST_EVENTS).collect()).await))
}

pub async fn conversation(
    State(daemon): Shared,
    Named(Entry { summary, .. }): Named,
    Query(ConversationQuery { from }): Query<ConversationQuery>,
) -> Answer<Conversation> {
    check_intact(&daemon, &summary, Part::Transcript).await?;

    // The file is masked only at the seal.
    let talk =
        daemon.board.live(summary.session_id).and_then(|live| live.status.borrow().talk.clone());
    let masker = talk.map(|talk| talk.masker()).or(summary.seal.as_ref().map(|_| Masker::new(&[])));
    let Some(masker) = masker else {
        return Ok(Json(Conversation { lines: Vec::new(), next: from }));
    };
    let record = daemon.record_of(&summary);
    Ok(Json(
        blocking(move || record.conversation(from, &masker))
            .await
            .context("cannot read the transcript")?,
    ))
}

pub async fn verification(State(daemon): Shared, Named(entry): Named) -> Answer<Verification> {
    check_sealed(&entry)?;
    let faults = faults_in(&daemon, &entry.summary, Part::Whole).await?;
    Ok(Json(Verification {
        ok: faults.is_empty(),
        problems: faults.into_iter().take(100).map(|fault| fault.problem).collect(),
    }))
}
