//! `agentd init`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use agentd_config::ConfigFile;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::arguments::Agent;
use crate::console::{ask, print};
use crate::failure::Failure;

macro_rules! shipped {
    ($path:literal) => {
        include_str!(concat!("../../../", $path))
    };
}

const CREDENTIALS_HEADER: &str =
    "# The daemon's secret variables, as NAME=value. Restart the daemon after a change.\n";

struct Image {
    name: &'static str,
    containerfile: &'static str,
}

pub fn write_config(file: &ConfigFile, agent: Option<Agent>) -> Result<()> {
    let config = file.path.display();
    let exists = || {
        Failure::usage(format!("{config} exists, and is left as it is; name another with --config"))
    };
    ensure!(file.path.symlink_metadata().is_err(), exists());

    let agent = match agent {
        Some(agent) => agent,
        None => choose_agent()?,
    };
    let text = [example_config(agent), shipped!("examples/unattended.toml.part")].concat();
    let is_new = create(&file.path, 0o600, &text)?;
    ensure!(is_new, exists());

    let mut builds = String::new();
    for Image { name, containerfile } in images(agent) {
        let folder = file.host().folder.join("images").join(name);
        create(&folder.join("Containerfile"), 0o644, containerfile)?;
        builds +=
            &format!("\n       podman build -t localhost/agentd-{name} '{}'", folder.display());
    }

    let profile = file.load()?.profiles.remove(0);
    let variable = profile.secret_variables().next().context("the example names a key")?;
    let credentials = file.variables_file();
    create(&credentials, 0o600, &format!("{CREDENTIALS_HEADER}{variable}=\n"))?;

    let model = match &profile.agent {
        Some(agent) => format!(",\n     or name another model than {} in the config", agent.model),
        None => String::new(),
    };
    let is_found = ConfigFile::locate(None)?.path == file.path;
    let export =
        if is_found { String::new() } else { format!("\n  0. export AGENTD_CONFIG='{config}'") };
    print(format!(
        "Wrote {config}. Next:
{export}
  1. Build the image:{builds}
  2. Put your key into {credentials}, as {variable}=KEY{model}
  3. agentd doctor
  4. agentd service install, or without systemd: agentd daemon &
  5. agentd run {profile} PATH_OR_URL --request 'Fix one failing test'

The end of the config shows how to add a schedule, publishing and alerts.",
        credentials = credentials.display(),
        profile = profile.name,
    ))
}

fn choose_agent() -> Result<Agent> {
    if !io::stdin().is_terminal() {
        return Ok(Agent::BuiltIn);
    }

    let answer = ask("Which agent: built-in, claude-code, codex or opencode? [built-in]")?;
    if answer.is_empty() {
        return Ok(Agent::BuiltIn);
    }
    Agent::from_str(&answer, true)
        .map_err(|_| Failure::usage("answer built-in, claude-code, codex or opencode").into())
}

fn example_config(agent: Agent) -> &'static str {
    match agent {
        Agent::BuiltIn => shipped!("examples/built-in.toml"),
        Agent::ClaudeCode => shipped!("examples/claude-code.toml"),
        Agent::Codex => shipped!("examples/codex.toml"),
        Agent::Opencode => shipped!("examples/opencode.toml"),
    }
}

/// In the order in which they are built.
fn images(agent: Agent) -> Vec<Image> {
    macro_rules! image {
        ($name:literal) => {
            Image {
                name: $name,
                containerfile: include_str!(concat!("../../../images/", $name, "/Containerfile")),
            }
        };
    }

    match agent {
        Agent::BuiltIn => vec![image!("base")],
        Agent::ClaudeCode => vec![image!("base"), image!("claude-code")],
        Agent::Codex => vec![image!("base"), image!("codex")],
        Agent::Opencode => vec![image!("base"), image!("opencode")],
    }
}

/// Leaves a file that exists as it is. Says whether the file is new.
fn create(path: &Path, mode: u32, content: &str) -> Result<bool> {
    let write = || -> io::Result<bool> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        let mut file = match File::options().write(true).create_new(true).mode(mode).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            opened => opened?,
        };
        file.write_all(content.as_bytes())?;
        Ok(true)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
