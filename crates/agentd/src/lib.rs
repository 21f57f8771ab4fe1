//! The `agentd` executable: the daemon, and the commands that talk to it.

mod cli;
mod config_file;
mod daemon;
mod engine;
mod failure;

use std::process::ExitCode;

use agentd_core::container::{AGENT_COMMAND, INIT_COMMAND, TALK_COMMAND};
use agentd_core::units::Timestamp;

pub fn main() -> ExitCode {
    // In a container, before anything else, so that init starts no threads and parses no options.
    let words: Vec<String> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    match words.first().map(String::as_str) {
        Some(INIT_COMMAND) => {
            agentd_guest::run().map_or_else(|error| cli::fail(&error), |()| ExitCode::SUCCESS)
        }
        Some(AGENT_COMMAND) => agentd_agent::run().unwrap_or_else(|error| cli::fail(&error)),
        Some(TALK_COMMAND) => agentd_guest::talk(&words[1..]),
        _ => cli::main(),
    }
}

fn now() -> Timestamp {
    chrono::Utc::now().into()
}
