//! The operator's words to a running session, and a terminal in it.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::talk::Say;
use agentd_protocol::api::{Said, ShellAccess};
use axum::extract::State;
use axum::{Extension, Json};

use crate::http::replies::Answer;
use crate::http::requests::{Body, Caller, Named};
use crate::http::state::Part;
use crate::live::{LiveSessions, Talk};
use crate::refusal::Refusal;
use crate::store::ledger::Entry;
use crate::store::state_dir::StateDir;

/// How long to wait for a session that is about to start.
const START_PATIENCE: Duration = Duration::from_secs(10);

async fn talk_with(live: &LiveSessions, entry: &Entry) -> Result<Arc<Talk>, Refusal> {
    let id = entry.summary.session_id;
    let started = async {
        let mut status = live.get(id)?.subscribe();
        let status = status.wait_for(|status| status.talk.is_some() || status.is_sealed).await;
        status.ok()?.talk.clone()
    };
    let talk = tokio::time::timeout(START_PATIENCE, started).await.ok().flatten();
    let state = entry.phase.state();
    talk.ok_or_else(|| Refusal::Invalid(format!("session {id} is {state}, not running")))
}

pub async fn say(
    State(live): Part<LiveSessions>,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
    Body(say): Body<Say>,
) -> Answer<Said> {
    let talk = talk_with(&live, &entry).await?;
    caller.did_to("say", &entry.summary);
    let answers = talk.say(say, caller.uid).map_err(Refusal::Invalid)?;
    Ok(Json(Said { answers, woke: None }))
}

pub async fn shell(
    State(live): Part<LiveSessions>,
    State(state): State<StateDir>,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
) -> Answer<ShellAccess> {
    let talk = talk_with(&live, &entry).await?;
    caller.did_to("shell", &entry.summary);
    talk.note_shell(caller.uid).map_err(Refusal::Invalid)?;
    Ok(Json(ShellAccess { folder: state.session(entry.summary.session_id).0 }))
}
