//! The built-in coding agent. It runs in the container as the session's command, and reaches its
//! model through the gateway like any other agent. `docs/agent.md` describes it.

mod agent;
mod briefing;
mod journal;
mod model;
mod tools;

use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;

use agentd_core::agent::{CONCLUSION_FILE, Conclusion, SETTINGS_VARIABLE, Settings};
use agentd_core::container;
use agentd_core::names::SessionId;
use agentd_core::outcome::Outcome;
use anyhow::{Context, Result};

use agent::Agent;
use briefing::Briefing;
use journal::Journal;
use model::Windows;
use tools::Servers;

/// What an agent and its subagents share.
struct Session {
    id: SessionId,
    settings: Settings,
    briefing: Briefing,
    servers: Servers,
    journal: Journal,
    http: reqwest::Client,
    windows: Windows,
}

/// How a conversation ends.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
struct End {
    outcome: Outcome,
    /// The answer or the error.
    text: String,
    /// What the model gave to `end_session`.
    evidence: Option<String>,
}

impl End {
    fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self { outcome, text: text.into(), evidence: None }
    }
}

impl From<anyhow::Error> for End {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Outcome::InfrastructureFailure, format!("{error:#}"))
    }
}

pub fn run() -> Result<ExitCode> {
    let variable = |name| std::env::var(name).with_context(|| format!("{name} is not set"));
    let runa = container::runa(&variable("PROFILE_NAME")?.parse().map_err(anyhow::Error::msg)?);
    let (id, settings) = (variable("AGENTD_SESSION_ID")?.parse()?, variable(SETTINGS_VARIABLE)?);
    let settings: Settings = serde_json::from_str(&settings)?;
    let converse = async {
        let (journal, earlier) = Journal::open(&runa)?;
        // A server could write for a read-only agent.
        let wanted = settings.mcp.iter().filter(|_| !settings.read_only);
        let (servers, briefing) = (Servers::start(wanted).await, Briefing::read());
        let (http, windows) = (model::client()?, Windows::default());
        let session = Session { id, settings, briefing, servers, journal, http, windows };
        Ok(Agent::main(Rc::new(session), earlier).await?.work(briefing::task()).await)
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended: Result<End> = tokio::task::LocalSet::new().block_on(&runtime, converse);
    runtime.shutdown_background();

    let End { outcome, text, evidence } = ended.unwrap_or_else(End::from);
    let code = (0..=6).find(|code| Outcome::of_exit_code(*code) == outcome).unwrap_or(1);
    match outcome {
        Outcome::UsageError | Outcome::InfrastructureFailure => journal::warn(&text),
        _ => writeln!(std::io::stdout(), "{text}")?,
    }
    let conclusion = serde_json::to_vec(&Conclusion { session_id: id, outcome, text, evidence })?;
    agentd_host::file::replace(&runa.join(CONCLUSION_FILE), &conclusion)?;
    Ok(code.into())
}
