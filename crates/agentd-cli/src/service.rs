//! `agentd service install`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentd_config::{ConfigFile, config_home};
use anyhow::{Context, Result, ensure};

use crate::console::{print, tell};
use crate::failure::Failure;

const UNIT: &str = include_str!("../../../packaging/agentd.service");

pub fn install(file: &ConfigFile) -> Result<()> {
    ensure!(
        !agentd_host::is_root(),
        Failure::usage(
            "this installs a user unit, so run it as the user who is to own the sessions"
        )
    );
    file.load()?;
    systemctl(&["show", "--property=Version"]).context(
        "no systemd runs for this user; log in as the user (su and sudo are not enough), or run \
         `sudo loginctl enable-linger USER` and set XDG_RUNTIME_DIR",
    )?;

    let unit = write_unit(&file.path)?;
    label_unit(&unit)?;
    systemctl(&["daemon-reload"])?;

    if let Err(error) = systemctl(&["enable", "--now", "podman.socket"]) {
        tell(&format!("warning: agentd will start Podman's service itself ({error:#})"));
    }
    if let Err(error) = enable_linger() {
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

fn write_unit(config: &Path) -> Result<PathBuf> {
    let command = format!("{} --config {}", quoted(&std::env::current_exe()?)?, quoted(config)?);
    let text = UNIT.replace("=agentd ", &format!("={command} "));

    let folder = config_home().join("systemd/user");
    fs::create_dir_all(&folder)?;
    let unit = folder.join("agentd.service");
    agentd_host::file::replace(&unit, text.as_bytes())?;
    Ok(unit)
}

/// One word of a unit's command line, in which `%` and `$` mean nothing.
fn quoted(path: &Path) -> Result<String> {
    let text = path
        .to_str()
        .filter(|text| !text.contains(char::is_control))
        .with_context(|| format!("systemd cannot take the path {}", path.display()))?;

    let escaped =
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$");
    Ok(format!("\"{escaped}\""))
}

fn enable_linger() -> Result<()> {
    if agentd_engine::podman::is_lingering() {
        return Ok(());
    }
    let user = nix::unistd::geteuid().to_string();
    run("loginctl", &["--no-ask-password", "enable-linger", &user])
}

fn systemctl(words: &[&str]) -> Result<()> {
    run("systemctl", &[&["--user"], words].concat())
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
