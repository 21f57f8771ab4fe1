//! `agentd init` and `agentd service install`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use agentd_config::{ConfigFile, config_home};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::arguments::Agent;
use super::{Failure, print, tell};

macro_rules! shipped {
    ($path:literal) => {
        include_str!(concat!("../../../", $path))
    };
}

const CREDENTIALS_HEADER: &str =
    "# The daemon's secret variables, as NAME=value. Restart the daemon after a change.\n";

/// Says whether the file is new.
fn create(path: &Path, mode: u32, content: &str) -> Result<bool> {
    let write = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        match File::options().write(true).create_new(true).mode(mode).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            file => file?.write_all(content.as_bytes()).map(|()| true),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn choose_agent() -> Result<Agent> {
    if !io::stdin().is_terminal() {
        return Ok(Agent::BuiltIn);
    }
    write!(io::stderr(), "Which agent: built-in, claude-code, codex or opencode? [built-in] ")?;
    match io::stdin().lines().next().transpose()?.unwrap_or_default().trim() {
        "" => Ok(Agent::BuiltIn),
        answer => Ok(Agent::from_str(answer, true)
            .map_err(|_| Failure::usage("answer built-in, claude-code, codex or opencode"))?),
    }
}

pub fn init(file: &ConfigFile, agent: Option<Agent>) -> Result<()> {
    let exists = || {
        Failure::usage(format!(
            "{} exists, and is left as it is; name another with --config",
            file.path.display()
        ))
    };
    ensure!(file.path.symlink_metadata().is_err(), exists());
    macro_rules! with_image {
        ($name:literal) => {
            (
                include_str!(concat!("../../../examples/", $name, ".toml")),
                Some(($name, include_str!(concat!("../../../images/", $name, "/Containerfile")))),
            )
        };
    }
    let (example, image) = match agent.map_or_else(choose_agent, Ok)? {
        Agent::BuiltIn => (shipped!("examples/built-in.toml"), None),
        Agent::ClaudeCode => with_image!("claude-code"),
        Agent::Codex => with_image!("codex"),
        Agent::Opencode => with_image!("opencode"),
    };
    ensure!(
        create(&file.path, 0o600, &[example, shipped!("examples/unattended.toml.part")].concat())?,
        exists()
    );
    let mut builds = String::new();
    for (name, text) in [("base", shipped!("images/base/Containerfile"))].into_iter().chain(image) {
        let folder = file.host().folder.join("images").join(name);
        create(&folder.join("Containerfile"), 0o644, text)?;
        builds +=
            &format!("\n       podman build -t localhost/agentd-{name} '{}'", folder.display());
    }
    let profile = file.load()?.profiles.remove(0);
    let variable = profile.secret_variables().next().context("the example names a key")?;
    let credentials = file.variables_file();
    create(&credentials, 0o600, &format!("{CREDENTIALS_HEADER}{variable}=\n"))?;
    let model = profile
        .agent
        .as_ref()
        .map(|agent| format!(",\n     or name another model than {} in the config", agent.model));
    let (config, credentials, profile) =
        (file.path.display(), credentials.display(), &profile.name);
    let model = model.unwrap_or_default();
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

The end of the config shows how to add a schedule, publishing and alerts."
    ))
}

/// One word of a unit's command line, in which `%` and `$` mean nothing.
fn quoted(path: &Path) -> Result<String> {
    let text = path
        .to_str()
        .filter(|text| !text.contains(char::is_control))
        .with_context(|| format!("systemd cannot take the path {}", path.display()))?;
    Ok(format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")
    ))
}

fn run(program: &str, words: &[&str]) -> Result<()> {
    let output = Command::new(program)
        .args(words)
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} {}: {}",
        words.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

/// Under SELinux, systemd refuses to start a unit that has the label of an ordinary file.
fn label_unit(unit: &Path) -> Result<()> {
    if !agentd_host::selinux::is_on() {
        return Ok(());
    }
    // A user's PATH often lacks its folder.
    run("/usr/sbin/restorecon", &[&unit.to_string_lossy()])
        .context("cannot give the unit its SELinux label; install policycoreutils")
}

pub fn service(file: &ConfigFile) -> Result<()> {
    ensure!(
        !agentd_host::is_root(),
        Failure::usage(
            "this installs a user unit, so run it as the user who is to own the sessions"
        )
    );
    file.load()?;
    let systemctl = |words: &[&str]| run("systemctl", &[&["--user"], words].concat());
    systemctl(&["show", "--property=Version"]).context(
        "no systemd runs for this user; log in as the user (su and sudo are not enough), or run \
         `sudo loginctl enable-linger USER` and set XDG_RUNTIME_DIR",
    )?;

    let command =
        format!("{} --config {}", quoted(&std::env::current_exe()?)?, quoted(&file.path)?);
    let unit = config_home().join("systemd/user/agentd.service");
    unit.parent().map(fs::create_dir_all).transpose()?;
    agentd_host::file::replace(
        &unit,
        shipped!("packaging/agentd.service")
            .replace("=agentd ", &format!("={command} "))
            .as_bytes(),
    )?;
    label_unit(&unit)?;
    systemctl(&["daemon-reload"])?;
    if let Err(error) = systemctl(&["enable", "--now", "podman.socket"]) {
        tell(&format!("warning: agentd will start Podman's service itself ({error:#})"));
    }
    let user = nix::unistd::geteuid().to_string();
    if !agentd_engine::podman::is_lingering()
        && let Err(error) = run("loginctl", &["--no-ask-password", "enable-linger", &user])
    {
        tell(&format!(
            "warning: a logout ends the daemon until you run `sudo loginctl enable-linger $USER` \
             ({error:#})"
        ));
    }
    systemctl(&["enable", "agentd.service"])?;
    systemctl(&["restart", "agentd.service"])
        .context("the daemon did not start; see journalctl --user -u agentd")?;
    print(format!(
        "agentd is running, from {}.\nIts secret variables go into {}.\nIts log: journalctl --user \
         -u agentd",
        unit.display(),
        file.variables_file().display()
    ))
}
