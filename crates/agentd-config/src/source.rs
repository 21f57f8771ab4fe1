//! Where the daemon gets a secret.

use std::path::PathBuf;

use agentd_core::names::VariableName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Variable(VariableName),
    File(PathBuf),
    Command(Vec<String>),
}

/// Parses the name of a variable of the daemon's.
pub fn source_variable(text: &str) -> Result<VariableName, String> {
    text.trim().parse().map_err(|rule| {
        format!("name the variable that holds the secret, not the secret itself: {rule}")
    })
}
