//! Carries out a session's commands.

use std::process::ExitCode;

use agentd_core::units::Timestamp;
use agentd_guest::talk::{self, Child, Patience};
use agentd_protocol::talk::Park;
use anyhow::Result;
use uuid::Uuid;

use super::arguments::{self, Command, Request};
use crate::console::{print, print_json};
use crate::failure::{Failure, fail};
use crate::files::read_request;
use crate::mcp;

/// `words` are those after the program's name.
pub fn main(words: &[String]) -> ExitCode {
    let command = arguments::parse(words).unwrap_or_else(|error| error.exit());
    execute(command).unwrap_or_else(|error| fail(&error))
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Tell { text } => talk::tell(&text.join(" "))?,
        Command::Ask { text } => {
            print(talk::ask(Uuid::new_v4(), &text.join(" "), &Patience::default())?)?
        }
        Command::Inbox => talk::inbox()?.iter().try_for_each(print)?,
        Command::Park { until, ask } => talk::park(what_to_await(until, ask))?,
        Command::Spawn { profile, request, title } => {
            let request = request_text(request)?;
            print(talk::spawn(Uuid::new_v4(), &profile, &request, title.as_deref())?)?
        }
        Command::Wait { children, json } => return wait(&children, json),
        Command::Say { id, text } => {
            talk::say(Uuid::new_v4(), &id, &text.join(" "))?.iter().try_for_each(print)?
        }
        Command::Stop { id } => talk::stop(&id)?,
        Command::Mcp => serve_mcp()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn what_to_await(until: Option<Timestamp>, question: Option<String>) -> Park {
    match (until, question) {
        (Some(time), _) => Park::Until(time),
        (None, Some(text)) => Park::Ask { id: Uuid::new_v4(), text },
        (None, None) => Park::Children(Vec::new()),
    }
}

fn request_text(Request { request, request_file }: Request) -> Result<String, Failure> {
    match request_file {
        Some(path) => read_request(&path),
        None => Ok(request.unwrap_or_default()),
    }
}

fn wait(children: &[String], json: bool) -> Result<ExitCode> {
    let children = talk::wait(children, false, &Patience::default())?;
    if json {
        print_json(&children)?;
    } else {
        print(Child::describe_all(&children))?;
    }

    let first_failure = children.iter().map(Child::exit_code).find(|code| *code != 0);
    Ok(first_failure.unwrap_or(0).into())
}

fn serve_mcp() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(mcp::serve_session());
    // A thread may still be reading stdin.
    runtime.shutdown_background();
    result
}
