//! The whole config.

use std::path::PathBuf;

use agentd_core::metering::Prices;
use agentd_core::names::VariableName;
use agentd_core::text::{closest, shorten};

use crate::cross_checks::CrossChecks;
use crate::daemon::DaemonConfig;
use crate::host::Host;
use crate::inbox::{self, Inbox};
use crate::notify::{self, Channel, Email, Receiver};
use crate::prices;
use crate::profile::Profile;
use crate::protected::Protected;
use crate::reader::{Problem, Table, read_document};
use crate::variables::VARIABLES_FILE;

#[derive(Clone, Debug)]
pub struct Config {
    pub daemon: DaemonConfig,
    /// In the order of the file.
    pub profiles: Vec<Profile>,
    pub prices: Prices,
    pub notify: Vec<Receiver>,
    pub inbox: Option<Inbox>,
    pub protected: Protected,
    /// The config file's folder.
    pub folder: PathBuf,
}

impl Config {
    pub fn parse(text: &str, host: &Host) -> Result<Self, Vec<Problem>> {
        read_document(text, |top| Self::read(top, host))
    }

    fn read(top: &mut Table, host: &Host) -> Self {
        let daemon = DaemonConfig::read(top, host);
        let variables_file = (host.real_path)(&host.folder.join(VARIABLES_FILE));
        let (inbox, presence) = inbox::read(top);
        let mut checks = CrossChecks {
            prices: prices::read(top),
            secret_files: Vec::from_iter(variables_file),
            has_port: daemon.listen.is_some(),
            inbox: presence,
            ..CrossChecks::default()
        };

        let profiles =
            top.tables("profiles", "[[profiles]]", |table| Profile::read(table, host, &mut checks));

        for (location, name) in &checks.spawned {
            if !checks.names.contains_key(name) {
                top.report(
                    location,
                    &format!("there is no profile {name}; add it, or remove it here"),
                );
            }
        }

        // Only now is every credential's file known.
        let protected = Protected::new(&daemon, &checks.secret_files, host);
        for (location, path) in checks.shared_paths {
            if let Err(problem) = protected.check(&path, host) {
                top.report(&location, &problem);
            }
        }

        let notify = notify::read(top, host);
        Self {
            daemon,
            profiles,
            prices: checks.prices,
            notify,
            inbox,
            protected,
            folder: host.folder.clone(),
        }
    }

    /// Every variable of the daemon's that holds a secret.
    pub fn secret_variables(&self) -> impl Iterator<Item = &VariableName> {
        let passwords = self.notify.iter().filter_map(|receiver| match &receiver.channel {
            Channel::Email(Email { login: Some((_, source)), .. }) => Some(source),
            _ => None,
        });
        let passwords = passwords.chain(self.inbox.iter().map(|inbox| &inbox.password_source));
        self.profiles.iter().flat_map(Profile::secret_variables).chain(passwords)
    }

    pub fn profile(&self, name: &str) -> Result<&Profile, String> {
        let found = self.profiles.iter().find(|profile| profile.name.as_str() == name);
        found.ok_or_else(|| format!("there is no profile {name:?}; {}", self.hint_for(name)))
    }

    fn hint_for(&self, unknown_profile: &str) -> String {
        let names: Vec<&str> = self.profiles.iter().map(|profile| profile.name.as_str()).collect();
        match closest(unknown_profile, names.iter().copied()) {
            Some(likely) => format!("did you mean {likely}?"),
            None if names.is_empty() => "the config has no profiles".into(),
            None => format!("the config has {}", shorten(&names.join(", "), 300)),
        }
    }
}
