//! Talking to the person. Results go to stdout, and everything else to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use agentd_core::text::printable;
use anyhow::Result;
use serde::Serialize;

/// One line on stderr.
pub fn tell(text: &str) {
    let line = format!("agentd: {}\n", printable(text));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The command's result. A reader that has left does not change the exit code.
pub fn print(text: impl Display) -> Result<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

/// Returns the answer, trimmed. It is empty if stdin has ended.
pub fn ask(question: &str) -> Result<String> {
    write!(io::stderr(), "{question} ")?;

    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}
