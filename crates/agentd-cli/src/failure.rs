//! How a command that has failed ends: its message and its exit code.

use std::io::{self, Write};
use std::process::ExitCode;

use agentd_config::ConfigError;
use agentd_core::text::printable;

use crate::console::tell;

const EXIT_OTHER: u8 = 1;
const EXIT_USAGE: u8 = 2;
pub const EXIT_INFRASTRUCTURE: u8 = 6;

/// An error with an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: u8,
    pub message: String,
    /// Lines to print below the message.
    pub details: Vec<String>,
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { code: EXIT_USAGE, message: message.into(), details: Vec::new() }
    }

    pub fn infrastructure(message: impl Into<String>) -> Self {
        Self { code: EXIT_INFRASTRUCTURE, ..Self::usage(message) }
    }
}

/// Prints `error`, and returns its exit code.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    // As in `agentd logs ID | head`.
    if let Some(error) = error.downcast_ref::<io::Error>()
        && error.kind() == io::ErrorKind::BrokenPipe
    {
        return ExitCode::SUCCESS;
    }

    tell(&format!("{error:#}"));
    if let Some(failure) = error.downcast_ref::<Failure>() {
        print_details(&failure.details);
        failure.code.into()
    } else if let Some(invalid) = error.downcast_ref::<ConfigError>() {
        print_details(&invalid.details);
        EXIT_USAGE.into()
    } else {
        EXIT_OTHER.into()
    }
}

fn print_details(details: &[String]) {
    for line in details {
        let _ = writeln!(io::stderr(), "  {}", printable(line));
    }
}
