//! `[[profiles.credentials]]` and `env`: the variables that a profile gives its sessions.

use std::collections::{BTreeMap, BTreeSet};

use agentd_core::agent::{KEY_VARIABLE, SETTINGS_VARIABLE};
use agentd_core::container::OWN_VARIABLES;
use agentd_core::names::VariableName;
use agentd_core::network::{Provider, Target};
use agentd_core::secret::{MAX_VARIABLE_BYTES, check_variable_text};
use url::Url;

use crate::cross_checks::CrossChecks;
use crate::host::Host;
use crate::reader::{Table, argv, list_of, string};
use crate::source::{Source, source_variable};

#[derive(Clone, Debug)]
pub struct Credential {
    pub name: VariableName,
    pub source: Source,
    /// If there are any, the gateway keeps the value, and sends it to these alone.
    pub hosts: Vec<Target>,
}

impl Credential {
    /// Whose key this is, by the variable that holds it in the daemon or in the session.
    pub(super) fn providers(&self) -> impl Iterator<Item = &'static Provider> {
        let source = match &self.source {
            Source::Variable(variable) => Some(variable),
            Source::File(_) | Source::Command(_) => None,
        };
        source.into_iter().chain([&self.name]).filter_map(Provider::of_key)
    }
}

pub(super) struct Credentials {
    pub all: Vec<Credential>,
    /// The names of those whose hosts nobody wrote.
    pub brokered_by_default: BTreeSet<VariableName>,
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
    checks: &mut CrossChecks,
) -> Credentials {
    let mut taken: Vec<VariableName> = env.keys().cloned().collect();
    let mut brokered_by_default = BTreeSet::new();

    let all = profile.tables("credentials", "[[profiles.credentials]]", |table| {
        table.require(&["name"]);
        let name = table.text("name", |text| {
            let name = free_name(text.trim())?;
            if taken.contains(&name) {
                return Err("env or another credential already sets this variable".into());
            }
            Ok(name)
        });
        taken.extend(name.clone());

        let source = read_source(table, host);
        if let Some(Source::File(path)) = &source {
            checks.secret_files.push(path.clone());
        }

        let hosts = table.get("hosts", list_of).unwrap_or_default();
        let mut credential = Credential { name: name?, source: source?, hosts };

        if !table.has("hosts") {
            match default_hosts(&credential, env) {
                Ok(hosts) if hosts.is_empty() => {}
                Ok(hosts) => {
                    credential.hosts = hosts;
                    brokered_by_default.insert(credential.name.clone());
                }
                Err(problem) => table.refuse("name", &problem),
            }
        }
        Some(credential)
    });
    Credentials { all, brokered_by_default }
}

/// Where a model's key is meant to go: to its provider, and to where `env` sends that provider's
/// clients. Any other credential has none.
fn default_hosts(
    credential: &Credential,
    env: &BTreeMap<VariableName, String>,
) -> Result<Vec<Target>, String> {
    let mut hosts: Vec<Target> = credential.providers().flat_map(Provider::targets).collect();
    for (variable, value) in env {
        if !credential.providers().any(|provider| provider.is_base_url(variable)) {
            continue;
        }
        let Some((target, is_secure)) = server_of(value) else { continue };
        if !is_secure && !target.host.is_loopback() {
            return Err(format!(
                "this key would travel unencrypted to the server of {variable}; use https, or \
                 write hosts = [] to give the session the key itself"
            ));
        }
        hosts.push(target);
    }

    hosts.sort();
    hosts.dedup();
    Ok(hosts)
}

/// The server that `url` names, and whether it is reached over TLS.
fn server_of(url: &str) -> Option<(Target, bool)> {
    let url = Url::parse(url).ok()?;
    let target = Target::parse(url.host_str()?, url.port_or_known_default()?).ok()?;
    Some((target, url.scheme() == "https"))
}

fn read_source(table: &mut Table, host: &Host) -> Option<Source> {
    let variable = table.text("source", source_variable).map(Source::Variable);
    let file = table.text("file", |text| host.path(text)).map(Source::File);
    let command = table.get("command", argv).map(|words| Source::Command(host.command(words)));
    if !table.has_exactly_one_of(&["source", "file", "command"]) {
        table.refuse("name", "a credential needs exactly one of source, file and command");
    }
    variable.or(file).or(command)
}

fn free_name(text: &str) -> Result<VariableName, String> {
    if OWN_VARIABLES.contains(&text) || [SETTINGS_VARIABLE, KEY_VARIABLE].contains(&text) {
        return Err("agentd sets this variable itself; choose another name".into());
    }
    text.parse()
}

#[cfg(test)]
mod tests {
    use agentd_core::network::{Access, Standing};

    use super::*;
    use crate::Config;

    const KEY: &str = "credentials = [{ name = 'ANTHROPIC_API_KEY', source = 'KEY' }]\n";

    /// The network of a profile with the keys `more`, or its problems.
    fn network(more: &str) -> Result<Access, String> {
        let host = Host {
            folder: "/etc/agentd".into(),
            home: "/home/me".into(),
            state_home: "/state".into(),
            runtime_dir: "/run/user/7".into(),
            real_path: |path| Some(path.to_owned()),
            is_folder: |_| true,
        };
        let text = format!("[[profiles]]\nname = 'a'\nbase_image = 'a'\ncommand = ['a']\n{more}");
        match Config::parse(&text, &host) {
            Ok(config) => Ok(config.profiles[0].network.clone()),
            Err(problems) => Err(problems.iter().map(ToString::to_string).collect()),
        }
    }

    fn hosts(more: &str) -> Vec<String> {
        network(more).unwrap().intercepted().map(Target::to_string).collect()
    }

    #[test]
    fn a_model_key_goes_to_its_provider_and_to_its_own_base_url_alone() {
        assert_eq!(hosts(KEY), ["api.anthropic.com:443"]);
        assert_eq!(
            hosts("credentials = [{ name = 'A', source = 'XAI_API_KEY' }]"),
            ["api.x.ai:443"]
        );

        let env = "env = { ANTHROPIC_BASE_URL = 'https://llm.test:8443/a', OPENAI_BASE_URL = \
                   'https://other.test', APP_BASE_URL = 'http://app.test' }";
        assert_eq!(hosts(&format!("{KEY}{env}")), ["api.anthropic.com:443", "llm.test:8443"]);
    }

    #[test]
    fn written_hosts_stand_and_other_credentials_are_handed_over() {
        assert_eq!(hosts(&KEY.replace(" }", ", hosts = ['a.test'] }")), ["a.test:443"]);
        assert_eq!(hosts(&KEY.replace(" }", ", hosts = [] }")), [""; 0]);
        assert_eq!(hosts(&KEY.replace("ANTHROPIC_API_KEY", "GITHUB_TOKEN")), [""; 0]);
    }

    #[test]
    fn default_hosts_open_nothing() {
        let standing = |keys: &str| {
            let network = network(&format!("{KEY}network = {{ {keys} }}")).unwrap();
            network.standing(&"api.anthropic.com".parse().unwrap())
        };
        assert_eq!(standing("mode = 'public'"), Standing::Open);
        assert_eq!(standing("mode = 'allowlist'"), Standing::Unlisted);
        assert_eq!(standing("mode = 'allowlist', allow = ['api.anthropic.com']"), Standing::Named);
    }

    #[test]
    fn a_model_key_that_cannot_be_brokered_is_not_handed_over_in_silence() {
        for more in
            ["network = { mode = 'direct' }", "env = { ANTHROPIC_BASE_URL = 'http://llm.test' }"]
        {
            let problem = network(&format!("{KEY}{more}")).unwrap_err();
            assert!(problem.contains("hosts = []"), "{problem}");
        }
    }
}
