//! The agent as a command: from its variables to its answer, its conclusion and its exit code.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;

use agentd_core::agent::{CONCLUSION_FILE, Conclusion, SETTINGS_VARIABLE, Settings};
use agentd_core::container;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::outcome::Outcome;
use agentd_core::task::{CAUSE_VARIABLE, WAKE_VARIABLE, Wake};
use anyhow::{Context, Result};
use tokio::task::LocalSet;

use crate::agent::{Agent, Opening, Session};
use crate::briefing::Briefing;
use crate::conversation::{Conversation, Transcript};
use crate::end::End;
use crate::{briefing, console};

pub fn run() -> Result<ExitCode> {
    let profile: ProfileName = variable("PROFILE_NAME")?.parse().map_err(anyhow::Error::msg)?;
    let session_id = variable("AGENTD_SESSION_ID")?.parse()?;
    let settings = serde_json::from_str(&variable(SETTINGS_VARIABLE)?)?;
    let runa = container::runa(&profile);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = LocalSet::new().block_on(&runtime, work(session_id, settings, &runa));
    runtime.shutdown_background();

    let End { outcome, text, evidence, title } = ended.unwrap_or_else(End::from);
    match outcome {
        // That is no last word.
        Outcome::Parked => {
            console::warn(&text);
            return Ok(ExitCode::SUCCESS);
        }
        Outcome::UsageError | Outcome::InfrastructureFailure => console::warn(&text),
        _ => writeln!(std::io::stdout(), "{text}")?,
    }

    let conclusion =
        serde_json::to_vec(&Conclusion { session_id, outcome, text, evidence, title })?;
    agentd_host::file::replace(&runa.join(CONCLUSION_FILE), &conclusion)?;
    Ok(exit_code(outcome).into())
}

async fn work(id: SessionId, settings: Settings, runa: &Path) -> Result<End> {
    let (transcript, memory) = Transcript::open(runa)?;
    let transcript = Rc::new(transcript);
    let conversation = Conversation::of_main_agent(Rc::clone(&transcript), memory);

    let briefing = Briefing::read();
    let task = briefing::task();
    let wake = wake()?;
    let opening =
        Opening::record(conversation, id, &settings, &briefing, &task, wake.as_ref()).await?;

    let session = Session::start(id, settings, briefing, transcript).await?;
    Ok(Agent::main(Rc::new(session), opening).await?.work().await)
}

fn wake() -> Result<Option<Wake>> {
    let Ok(cause) = std::env::var(CAUSE_VARIABLE) else { return Ok(None) };
    let text = std::fs::read_to_string(variable(WAKE_VARIABLE)?);
    Ok(Some(Wake::new(cause.parse()?, text.context("cannot read why the task was woken")?)))
}

fn variable(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set"))
}

fn exit_code(outcome: Outcome) -> u8 {
    (0..=6).find(|code| Outcome::of_exit_code(*code) == outcome).unwrap_or(1)
}
