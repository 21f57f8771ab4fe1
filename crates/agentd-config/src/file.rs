//! Finds and reads the config file.

use std::fs::File;
use std::path::{Path, PathBuf};

use agentd_core::names::VariableName;
use agentd_core::secret::Secret;
use agentd_core::text::count;
use agentd_host::file;
use anyhow::{Context, Result};

use crate::config::Config;
use crate::daemon::DaemonConfig;
use crate::host::Host;
use crate::reader::Problem;
use crate::variables::{VARIABLES_FILE, parse_variables};

/// Larger files are refused.
pub const MAX_BYTES: u64 = 8 << 20;
const SYSTEM_FILE: &str = "/etc/agentd/agentd.toml";

/// A config that cannot be used until the operator mends it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    pub message: String,
    /// Lines to print below the message.
    pub details: Vec<String>,
}

impl ConfigError {
    fn new(message: String) -> Self {
        Self { message, details: Vec::new() }
    }
}

#[derive(Clone)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// Whether the user chose the path.
    is_chosen: bool,
}

/// The XDG rules say to ignore a relative path.
fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

pub fn state_home() -> PathBuf {
    folder_in("XDG_STATE_HOME").unwrap_or_else(|| home().join(".local/state"))
}

fn runtime_dir() -> PathBuf {
    if agentd_host::is_root() {
        return "/run".into();
    }
    if let Some(folder) = folder_in("XDG_RUNTIME_DIR") {
        return folder;
    }

    let usual = PathBuf::from(format!("/run/user/{}", nix::unistd::geteuid()));
    if usual.is_dir() { usual } else { state_home() }
}

pub fn config_home() -> PathBuf {
    folder_in("XDG_CONFIG_HOME").unwrap_or_else(|| home().join(".config"))
}

/// This machine, for a file in `folder`.
pub fn host_at(folder: PathBuf) -> Host {
    Host {
        folder,
        home: home(),
        state_home: state_home(),
        runtime_dir: runtime_dir(),
        real_path: |path| path.canonicalize().ok(),
        is_folder: Path::is_dir,
    }
}

fn user_file() -> PathBuf {
    config_home().join("agentd/agentd.toml")
}

impl ConfigFile {
    pub fn locate(option: Option<PathBuf>) -> Result<Self> {
        let chosen = option.or_else(|| {
            std::env::var_os("AGENTD_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from)
        });
        let is_chosen = chosen.is_some();

        let existing = || [user_file(), SYSTEM_FILE.into()].into_iter().find(|path| path.exists());
        let path = chosen.or_else(existing).unwrap_or_else(user_file);
        Ok(Self { path: std::path::absolute(path)?, is_chosen })
    }

    /// Whether the user has no config yet.
    pub fn is_absent(&self) -> bool {
        !self.is_chosen && !self.path.exists()
    }

    pub fn host(&self) -> Host {
        host_at(self.path.parent().unwrap_or(Path::new("/")).to_owned())
    }

    pub fn load(&self) -> Result<Config> {
        Config::parse(&self.read()?, &self.host()).map_err(|problems| self.report(&problems))
    }

    pub fn variables_file(&self) -> PathBuf {
        self.path.with_file_name(VARIABLES_FILE)
    }

    pub fn load_variables(&self) -> Result<Vec<(VariableName, Secret)>> {
        let path = self.variables_file();
        let invalid = |problem| ConfigError::new(format!("{}: {problem}", path.display()));

        let text = file::optional(std::fs::read_to_string(&path)).map_err(|error| {
            invalid(format!("{error}; it must be readable, and saved as UTF-8"))
        })?;
        Ok(parse_variables(&text.unwrap_or_default()).map_err(invalid)?)
    }

    /// Without a config, clients look for a daemon in the default places.
    pub fn load_daemon_table(&self) -> Result<DaemonConfig> {
        let text = if self.is_absent() { String::new() } else { self.read()? };
        DaemonConfig::parse(&text, &self.host()).map_err(|problems| self.report(&problems))
    }

    fn read(&self) -> Result<String, ConfigError> {
        read_text(&self.path).map_err(|error| {
            let hint = if self.path.exists() {
                ""
            } else {
                "; agentd init writes one, and --config names another"
            };
            let path = self.path.display();
            ConfigError::new(format!("cannot read the config {path}: {error}{hint}"))
        })
    }

    fn report(&self, problems: &[Problem]) -> anyhow::Error {
        let path = self.path.display();
        let message = format!("the config {path} has {}:", count(problems.len(), "problem"));
        let details = problems.iter().map(Problem::to_string).collect();
        ConfigError { message, details }.into()
    }
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = file::read_at_most(File::open(path)?, MAX_BYTES)?;
    String::from_utf8(bytes).ok().context("it is not UTF-8; save it in that encoding")
}
