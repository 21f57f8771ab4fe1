//! `[[profiles.credentials]]` and `env`: the variables that a profile gives its sessions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::reader::{Table, argv, string};
use super::{Host, Seen};
use crate::agent::{KEY_VARIABLE, SETTINGS_VARIABLE};
use crate::container::OWN_VARIABLES;
use crate::names::VariableName;
use crate::network::Target;
use crate::secret::{MAX_VARIABLE_BYTES, check_variable_text};

#[derive(Clone, Debug)]
pub struct Credential {
    pub name: VariableName,
    pub source: Source,
    /// If there are any, the gateway keeps the value, and sends it to these alone.
    pub hosts: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Variable(VariableName),
    File(PathBuf),
    Command(Vec<String>),
}

pub(super) fn read_env(profile: &mut Table) -> BTreeMap<VariableName, String> {
    let entries = profile.table("env", "env", |table| {
        table.entries(|name, value| {
            let value = string(value)?;
            check_variable_text(value, MAX_VARIABLE_BYTES)
                .map_err(|problem| format!("the value {problem}"))?;
            Ok((free_name(name)?, value.to_owned()))
        })
    });
    entries.into_iter().flatten().collect()
}

pub(super) fn read_credentials(
    profile: &mut Table,
    env: &BTreeMap<VariableName, String>,
    host: &Host,
    seen: &mut Seen,
) -> Vec<Credential> {
    let mut taken: Vec<VariableName> = env.keys().cloned().collect();
    profile.tables("credentials", "[[profiles.credentials]]", |table| {
        table.require(&["name"]);
        let name = table.text("name", |text| match free_name(text.trim())? {
            name if taken.contains(&name) => {
                Err("env or another credential already sets this variable".into())
            }
            name => Ok(name),
        });
        taken.extend(name.clone());
        let source = read_source(table, host);
        if let Some(Source::File(path)) = &source {
            seen.secret_files.push(path.clone());
        }
        let hosts = table.get("hosts", super::network::hosts).unwrap_or_default();
        Some(Credential { name: name?, source: source?, hosts })
    })
}

fn read_source(table: &mut Table, host: &Host) -> Option<Source> {
    let variable = table.text("source", source_variable).map(Source::Variable);
    let file = table.text("file", |text| host.path(text)).map(Source::File);
    let command =
        table.get("command", argv).map(|words| Source::Command(host_command(words, host)));
    if ["source", "file", "command"].iter().filter(|key| table.has(key)).count() != 1 {
        table.refuse("name", "a credential needs exactly one of source, file and command");
    }
    variable.or(file).or(command)
}

/// A program named by a path is found like any other path of the config.
pub(super) fn host_command(mut words: Vec<String>, host: &Host) -> Vec<String> {
    if words[0].contains('/') {
        words[0] = host.absolute(&words[0]).display().to_string();
    }
    words
}

pub(super) fn source_variable(text: &str) -> Result<VariableName, String> {
    text.trim().parse().map_err(|rule| {
        format!("name the variable that holds the secret, not the secret itself: {rule}")
    })
}

fn free_name(text: &str) -> Result<VariableName, String> {
    if OWN_VARIABLES.contains(&text) || [SETTINGS_VARIABLE, KEY_VARIABLE].contains(&text) {
        return Err("agentd sets this variable itself; choose another name".into());
    }
    text.parse()
}
