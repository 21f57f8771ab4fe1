//! The profile registry. Reading it reports every problem at once, each with its line.

mod agent;
mod credential;
mod daemon;
mod exposure;
mod file;
mod mounts;
mod network;
mod notify;
mod profile;
mod reader;
#[cfg(test)]
mod tests;
mod variables;
mod webhook;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};

use agentd_core::metering::Prices;
use agentd_core::names::{ProfileName, VariableName};

pub use credential::{Credential, Source};
pub use daemon::{DaemonConfig, PodmanSockets};
pub use exposure::Protected;
pub use file::{ConfigError, ConfigFile, config_home, state_home};
pub use notify::{Channel, Email, Encryption, Format, Receiver};
pub use profile::{Profile, RepoToken};
use reader::{Document, Place};
pub use variables::{VARIABLES_FILE, parse_variables};

/// Larger files are refused.
pub const MAX_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub struct Config {
    pub daemon: DaemonConfig,
    /// In the order of the file.
    pub profiles: Vec<Profile>,
    pub prices: Prices,
    pub notify: Vec<Receiver>,
    pub protected: Protected,
    /// The config file's folder.
    pub folder: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

/// What reading a config needs to know of the machine.
pub struct Host {
    /// The config file's folder, as an absolute path.
    pub folder: PathBuf,
    pub home: PathBuf,
    pub state_home: PathBuf,
    /// `$XDG_RUNTIME_DIR`, or `/run` for root.
    pub runtime_dir: PathBuf,
    /// The path without links, or `None` if it does not exist.
    pub real_path: fn(&Path) -> Option<PathBuf>,
    pub is_folder: fn(&Path) -> bool,
}

impl Host {
    /// A path as the config means it. `..` stays, because a link may stand before it.
    fn absolute(&self, text: &str) -> PathBuf {
        let path = match Path::new(text).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.folder.join(text),
        };
        path.components().collect()
    }

    fn path(&self, text: &str) -> Result<PathBuf, String> {
        match text.trim() {
            "" => Err("a path cannot be empty".into()),
            text => Ok(self.absolute(text)),
        }
    }

    /// Like `real_path`, for a path whose end may not exist yet.
    fn resolved(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(resolved.pop()),
                part => resolved.push(part),
            }
            resolved = (self.real_path)(&resolved).unwrap_or(resolved);
        }
        resolved
    }
}

/// What the checks across profiles need, kept even from a profile that has other problems.
#[derive(Default)]
struct Seen {
    /// Each name with its line.
    names: BTreeMap<ProfileName, usize>,
    /// Host paths that sessions can read.
    shared_paths: Vec<(Place, PathBuf)>,
    secret_files: Vec<PathBuf>,
    prices: Prices,
    has_port: bool,
}

impl Config {
    pub fn parse(text: &str, host: &Host) -> Result<Self, Vec<Problem>> {
        let document = Document::new(text);
        let config = document.read(|top| {
            let daemon = DaemonConfig::read(top, host);
            let mut seen = Seen {
                prices: network::read_prices(top),
                secret_files: Vec::from_iter((host.real_path)(&host.folder.join(VARIABLES_FILE))),
                has_port: daemon.listen.is_some(),
                ..Seen::default()
            };
            let profiles = top
                .tables("profiles", "[[profiles]]", |table| Profile::read(table, host, &mut seen));
            let protected = Protected::new(&daemon, &seen.secret_files, host);
            for (place, path) in seen.shared_paths {
                if let Err(problem) = protected.check(&path, host) {
                    top.report(&place, &problem);
                }
            }
            Self {
                daemon,
                profiles,
                prices: seen.prices,
                notify: notify::read(top, host),
                protected,
                folder: host.folder.clone(),
            }
        });
        document.finish(config)
    }

    /// Every variable of the daemon's that holds a secret.
    pub fn secret_variables(&self) -> impl Iterator<Item = &VariableName> {
        let passwords = self.notify.iter().filter_map(|receiver| match &receiver.channel {
            Channel::Email(Email { login: Some((_, source)), .. }) => Some(source),
            _ => None,
        });
        self.profiles.iter().flat_map(Profile::secret_variables).chain(passwords)
    }

    pub fn profile(&self, name: &str) -> Result<&Profile, String> {
        let names = || self.profiles.iter().map(|profile| profile.name.as_str());
        self.profiles.iter().find(|profile| profile.name.as_str() == name).ok_or_else(|| {
            let hint = match agentd_core::text::closest(name, names()) {
                Some(likely) => format!("did you mean {likely}?"),
                None if self.profiles.is_empty() => "the config has no profiles".into(),
                None => {
                    let all = names().collect::<Vec<_>>().join(", ");
                    format!("the config has {}", agentd_core::text::shorten(&all, 300))
                }
            };
            format!("there is no profile {name:?}; {hint}")
        })
    }
}

/// Property tests replay the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
