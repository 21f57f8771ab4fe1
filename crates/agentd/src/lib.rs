//! The `agentd` executable: the daemon, and the commands that talk to it.

mod cli;
mod config_file;
mod daemon;
mod engine;

use std::process::ExitCode;

use agentd_core::units::Timestamp;

pub fn main() -> ExitCode {
    // Before anything else, so that init starts no threads and parses no options.
    if std::env::args_os().nth(1).is_some_and(|word| word == agentd_core::container::INIT_COMMAND) {
        return agentd_guest::run().map_or_else(|error| cli::fail(&error), |()| ExitCode::SUCCESS);
    }
    cli::main()
}

fn now() -> Timestamp {
    chrono::Utc::now().into()
}
