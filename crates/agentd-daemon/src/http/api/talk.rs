//! The operator's words to a session, and a terminal in it.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::talk::Say;
use agentd_protocol::api::{Said, ShellAccess};
use axum::extract::State;
use axum::{Extension, Json};

use crate::config::CurrentConfig;
use crate::http::replies::Answer;
use crate::http::requests::{Body, Caller, Named, NamedTask};
use crate::http::state::Part;
use crate::live::{LiveSessions, Talk};
use crate::refusal::Refusal;
use crate::store::ledger::Entry;
use crate::store::state_dir::StateDir;
use crate::tasks::{Mailbox, TaskViews};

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
    config: State<CurrentConfig>,
    views: Part<TaskViews>,
    mailbox: Part<Mailbox>,
    caller: Extension<Caller>,
    Named(entry): Named,
    say: Body<Say>,
) -> Answer<Said> {
    if !entry.stands_for_task() {
        let id = entry.summary.session_id;
        let problem = format!("session {id} has a successor; say it to the task instead");
        return Err(Refusal::Invalid(problem).into());
    }
    super::tasks::say(config, views, mailbox, caller, NamedTask(entry), say).await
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
