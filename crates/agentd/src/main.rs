//! The `agentd` executable. It is the daemon and its commands on the host, and init, the built-in
//! agent and a session's commands in a container.

use std::process::ExitCode;

use agentd_cli::fail;
use agentd_core::container::{AGENT_COMMAND, INIT_COMMAND, TALK_COMMAND};

fn main() -> ExitCode {
    // Before anything else, so that init starts no threads and parses no options.
    let words: Vec<String> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    match words.first().map(String::as_str) {
        Some(INIT_COMMAND) => {
            agentd_guest::run().map_or_else(|error| fail(&error), |()| ExitCode::SUCCESS)
        }
        Some(AGENT_COMMAND) => agentd_agent::run().unwrap_or_else(|error| fail(&error)),
        Some(TALK_COMMAND) => agentd_cli::in_session::main(&words[1..]),
        _ => agentd_cli::main(),
    }
}
