//! What is in a session's record. Nothing of a sealed one is served unless it is as it was sealed.

use agentd_audit::{Fault, Part as RecordPart};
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

use crate::config::CurrentConfig;
use crate::http::replies::{Answer, ApiError, Streamed, Text};
use crate::http::requests::{Named, Query};
use crate::http::state::Part;
use crate::live::LiveSessions;
use crate::refusal::Refusal;
use crate::session::local::Snapshots;
use crate::store::ledger::Entry;
use crate::store::records::Records;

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

/// A record without a seal passes, because there is nothing to compare it with.
pub(super) async fn check_intact(
    records: &Records,
    summary: &Summary,
    part: RecordPart,
) -> Result<(), ApiError> {
    if summary.seal.is_none() {
        return Ok(());
    }
    let faults = records.faults_in(summary, part).await?;
    let Some(Fault { problem, .. }) = faults.first() else { return Ok(()) };

    let id = summary.session_id;
    let refusal =
        format!("the record of {id} does not verify ({problem}); see agentd audit verify");
    Err(ApiError::new(StatusCode::CONFLICT, refusal))
}

pub async fn diff(
    State(records): Part<Records>,
    State(live): Part<LiveSessions>,
    State(snapshots): Part<Snapshots>,
    State(config): State<CurrentConfig>,
    Named(entry): Named,
) -> Result<Streamed<Text>, ApiError> {
    let talk = live.get(entry.summary.session_id).and_then(|live| live.status().talk);
    let patches = match talk.filter(|talk| talk.is_open() && entry.summary.was_prepared()) {
        Some(talk) => snapshots.diff(&entry.summary, &talk.masker(), &config.get()).await?,
        None => {
            check_sealed(&entry)?;
            check_intact(&records, &entry.summary, RecordPart::Patches).await?;
            records.of(&entry.summary).patches().context("cannot read the record's patch")?
        }
    };
    let bytes =
        stream::iter(patches).flat_map(|patch| ReaderStream::new(tokio::fs::File::from(patch)));
    Ok(Body::from_stream(bytes).into())
}

pub async fn events(State(records): Part<Records>, Named(entry): Named) -> Answer<Vec<Value>> {
    check_intact(&records, &entry.summary, RecordPart::Events).await?;

    let record = records.of(&entry.summary);
    let is_wanted = |line: &Value| !TRAFFIC.iter().any(|kind| line["event"] == *kind);
    Ok(Json(blocking(move || record.logged().filter(is_wanted).take(MOST_EVENTS).collect()).await))
}

pub async fn conversation(
    State(records): Part<Records>,
    State(live): Part<LiveSessions>,
    Named(Entry { summary, .. }): Named,
    Query(ConversationQuery { from }): Query<ConversationQuery>,
) -> Answer<Conversation> {
    check_intact(&records, &summary, RecordPart::Transcript).await?;

    // The file is masked only at the seal.
    let talk = live.get(summary.session_id).and_then(|live| live.status().talk);
    let masker = talk.map(|talk| talk.masker()).or(summary.seal.as_ref().map(|_| Masker::new(&[])));
    let Some(masker) = masker else {
        return Ok(Json(Conversation { lines: Vec::new(), next: from }));
    };
    let record = records.of(&summary);
    Ok(Json(
        blocking(move || record.conversation(from, &masker))
            .await
            .context("cannot read the transcript")?,
    ))
}

pub async fn verification(
    State(records): Part<Records>,
    Named(entry): Named,
) -> Answer<Verification> {
    check_sealed(&entry)?;
    let faults = records.faults_in(&entry.summary, RecordPart::Whole).await?;
    Ok(Json(Verification {
        ok: faults.is_empty(),
        problems: faults.into_iter().take(100).map(|fault| fault.problem).collect(),
    }))
}
