//! Follows a task to its end, and says how it ended.

use std::process::ExitCode;

use agentd_core::names::SessionId;
use agentd_core::network::HostTraffic;
use agentd_core::outcome::Outcome;
use agentd_core::task::Wait;
use agentd_core::text::shorten;
use agentd_protocol::api::Session;
use anyhow::Result;

use crate::arguments::{Format, Target};
use crate::client::Client;
use crate::console::{print_json, tell};
use crate::failure::EXIT_INFRASTRUCTURE;
use crate::follow::{Terminal, follow};
use crate::render;

/// Returns the sealed session that `run` would end with. It shows none of the output.
pub async fn wait_for(client: &Client, target: &Target) -> Result<Session> {
    let id = client.resolve(target).await?.summary.session_id;
    to_the_end(client, id, target.is_exact, None).await
}

/// Follows the session `id` and, unless `is_exact`, each wake and retry after it.
pub async fn to_the_end(
    client: &Client,
    mut id: SessionId,
    is_exact: bool,
    mut terminal: Option<&mut Terminal>,
) -> Result<Session> {
    let mut previous = None;
    loop {
        let session = match follow(client, id, terminal.as_deref_mut(), true).await {
            Ok(session) => session,
            Err(error) => {
                id = replacement(client, previous, id).await.ok_or(error)?;
                tell(&format!("the task has been resumed as session {id}"));
                continue;
            }
        };
        let outcome = session.summary.result.as_ref().map(|result| result.ending.outcome);
        let Some(next) = session.continues_as else { return Ok(session) };
        // A review may take days, and the pull request is what was asked for.
        if is_exact
            || matches!(outcome, Some(Outcome::Blocked | Outcome::Success | Outcome::NothingReady))
        {
            return Ok(session);
        }

        let sequel = if outcome == Some(Outcome::Parked) { "going on" } else { "trying again" };
        tell(&format!("{}; {sequel} as session {next}", render::ending(&session.summary)));
        (previous, id) = (Some(id), next);
    }
}

/// A resume of `previous` takes the place of the session that was `held` to follow it.
async fn replacement(
    client: &Client,
    previous: Option<SessionId>,
    held: SessionId,
) -> Option<SessionId> {
    let successor = client.session(&previous?.to_string()).await.ok()?.successor?;
    (successor != held).then_some(successor)
}

/// Tells how the session ended, and returns the exit code for that.
pub fn conclude(session: &Session, format: Format) -> Result<ExitCode> {
    let summary = &session.summary;
    tell(&format!("session {}: {}", summary.session_id, render::ending(summary)));
    if summary.result.as_ref().is_some_and(|result| !result.changes.refs.is_empty()) {
        tell(&render::changes(summary));
    }
    for warning in render::warnings(summary) {
        tell(&warning);
    }
    if let Some(publication) = &session.publication {
        tell(&publication.sentence(summary));
    }
    if let Some(result) = &summary.result {
        if let Some(usage) = render::usage(&result.activity.usage) {
            tell(&usage);
        }
        mention_refusals(&result.activity.hosts);
    }
    tell(&format!("record {}", session.record.display()));
    mention_sequel(session);

    if format.json {
        print_json(session)?;
    }
    let code = match &summary.result {
        Some(result) => result.ending.client_exit_code(),
        None => EXIT_INFRASTRUCTURE,
    };
    Ok(code.into())
}

fn mention_refusals(hosts: &[HostTraffic]) {
    let refused = hosts.iter().filter(|host| host.refused > 0);
    let targets: Vec<String> = refused.map(|host| host.target.to_string()).collect();
    if !targets.is_empty() {
        tell(&format!("refused connections to {}", shorten(&targets.join(", "), 300)));
    }
}

fn mention_sequel(Session { summary, continues_as, .. }: &Session) {
    let Some(next) = continues_as else { return };

    match summary.result.as_ref().and_then(|result| result.awaits.as_ref()) {
        Some(Wait::Answer { .. }) => tell(&format!(
            "the task waits for your answer; {}",
            render::how_to_answer(summary.task_id())
        )),
        Some(Wait::Review) => {
            tell("the task stays open until its pull request is merged or closed")
        }
        _ => tell(&format!("the task goes on as session {next}")),
    }
}
