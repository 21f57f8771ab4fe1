//! A session's network settings, and what they allow.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::{self, Reach};
use super::providers::Provider;
use super::target::{HOST_LOOPBACK, Host, Rule, Target};
use crate::names::{ProfileName, SessionId, VariableName};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::Display,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Mode {
    #[default]
    Public,
    Allowlist,
    None,
    /// Podman's own network, past the gateway.
    Direct,
}

/// A session's network settings. They are part of its record, and hold for its whole life.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub mode: Mode,
    pub allow: Vec<Rule>,
    /// How long a connection waits for the operator, if it does.
    pub ask_seconds: Option<f64>,
    /// The host of the profile's own repository.
    pub repo: Option<Target>,
    /// The hosts of each brokered credential.
    pub brokered: BTreeMap<VariableName, Vec<Target>>,
    /// The credentials among those whose hosts nobody wrote. Such hosts open nothing.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub brokered_by_default: BTreeSet<VariableName>,
    /// The built-in agent's endpoint, which is metered even without a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Target>,
}

/// How far the settings trust a target, before its address is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Someone wrote this very host, so any address will do.
    Named,
    /// A wildcard covers it. Whoever controls a name under it could point that at this machine.
    Covered,
    /// Only public addresses will do.
    Open,
    /// It is not even looked up, because a look-up can carry data out.
    Unlisted,
}

impl Standing {
    /// The operator saw a name, and not the address that it will turn out to have.
    pub fn once_approved(Target { host, .. }: &Target) -> Self {
        if host.address().is_some() || host.is_loopback() { Self::Named } else { Self::Covered }
    }
}

impl Mode {
    pub fn uses_gateway(self) -> bool {
        matches!(self, Self::Public | Self::Allowlist)
    }
}

impl Access {
    pub fn standing(&self, target: &Target) -> Standing {
        let rules = || self.allow.iter().filter(|rule| rule.covers(target));
        let is_own_repo = self.mode == Mode::Public && self.repo.as_ref() == Some(target);
        let is_opened = self.opened().any(|opened| opened == target);

        if !self.mode.uses_gateway() || target.host.is_masked() {
            Standing::Unlisted
        } else if is_own_repo || is_opened || rules().any(|rule| !rule.is_wildcard) {
            Standing::Named
        } else if target.host.as_str() == HOST_LOOPBACK {
            Standing::Unlisted
        } else if rules().next().is_some() {
            Standing::Covered
        } else if self.mode == Mode::Public {
            Standing::Open
        } else {
            Standing::Unlisted
        }
    }

    /// Whether a target of that standing may be reached at `address`. `own` are this machine's.
    pub fn permits(&self, standing: Standing, address: IpAddr, port: u16, own: &[IpAddr]) -> bool {
        let is_listed = || self.standing(&Target { host: address.into(), port }) == Standing::Named;
        match (standing, address::reach(address, own)) {
            (Standing::Named, _)
            | (Standing::Covered | Standing::Open, Reach::Public)
            | (Standing::Covered, Reach::Private) => true,
            (Standing::Covered | Standing::Open, _) => is_listed(),
            (Standing::Unlisted, _) => false,
        }
    }

    /// The targets whose requests the gateway reads.
    pub fn intercepted(&self) -> impl Iterator<Item = &Target> {
        self.brokered.values().flatten().chain(&self.model)
    }

    /// The intercepted targets that need no entry in `allow`.
    pub(super) fn opened(&self) -> impl Iterator<Item = &Target> {
        let written =
            self.brokered.iter().filter(|(name, _)| !self.brokered_by_default.contains(*name));
        written.flat_map(|(_, hosts)| hosts).chain(&self.model)
    }

    /// Whether these settings spell out `host`, which is then no secret.
    pub fn mentions(&self, host: &Host) -> bool {
        let of_targets = self.intercepted().chain(&self.repo).map(|target| &target.host);
        let of_rules = self.allow.iter().map(|rule| &rule.host);
        of_targets.chain(of_rules).any(|mentioned| mentioned == host)
    }

    /// The provider whose API `target` serves: by its name, or else by a key that it gets.
    pub fn provider_at(&self, target: &Target) -> Option<&'static Provider> {
        Provider::at(&target.host)
            .or_else(|| self.credentials_for(target).find_map(Provider::of_key))
    }

    pub fn intercepts(&self, target: &Target) -> bool {
        self.intercepted().any(|intercepted| intercepted == target)
    }

    pub fn credentials_for(&self, target: &Target) -> impl Iterator<Item = &VariableName> {
        self.brokered.iter().filter(move |(_, hosts)| hosts.contains(target)).map(|(name, _)| name)
    }

    /// What a refused session is told. The line keeps what is allowed already, so it can be pasted.
    pub fn refusal(&self, target: &Target, profile: &ProfileName, why: &str) -> String {
        if target.host.is_masked() {
            return format!(
                "agentd refused the connection to {target}: {why}. Look for missing quotes in the \
                 command. If that is a real host, the operator lists it under allow, in the \
                 network of profile {profile}"
            );
        }

        let mut allow: Vec<String> = self.allow.iter().cloned().map(String::from).collect();
        allow.push(target.as_rule());
        format!(
            "agentd refused the connection to {target}: {why}. To allow it, the operator puts this \
             into the network of profile {profile}: allow = {allow:?}"
        )
    }
}

/// What a session has in place of a brokered credential. It is no secret.
pub fn placeholder(name: &VariableName, session: SessionId) -> String {
    format!("agentd-placeholder-{name}-{}", session.simple())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(mode: Mode) -> Access {
        let rules = [
            "wiki.corp",
            "*.example.com",
            "*.internal",
            "10.1.1.1:5432",
            "host.containers.internal:11434",
        ];
        Access {
            mode,
            allow: rules.map(|rule| rule.parse().unwrap()).into(),
            repo: Some("forge.corp:3000".parse().unwrap()),
            brokered: [("KEY".parse().unwrap(), vec!["api.model.test".parse().unwrap()])].into(),
            ..Access::default()
        }
    }

    #[test]
    fn each_mode_reaches_what_it_promises() {
        const NEITHER: &[Mode] = &[];
        const PUBLIC_ONLY: &[Mode] = &[Mode::Public];
        const BOTH: &[Mode] = &[Mode::Public, Mode::Allowlist];

        let own = ["93.184.216.1".parse().unwrap()];
        for (target, address, reached_in) in [
            ("other.test", "93.184.216.34", PUBLIC_ONLY),
            ("other.test", "93.184.216.1", NEITHER),
            ("other.test", "10.0.0.1", NEITHER),
            ("other.test:5432", "10.1.1.1", PUBLIC_ONLY),
            ("other.test:5433", "10.1.1.1", NEITHER),
            ("169.254.169.254:80", "169.254.169.254", NEITHER),
            ("WIKI.corp.:22", "10.0.0.1", BOTH),
            ("wiki.corp:8080", "10.0.0.1", NEITHER),
            ("a.b.example.com", "10.0.0.1", BOTH),
            ("a.example.com", "127.0.0.1", NEITHER),
            ("a.example.com", "169.254.169.254", NEITHER),
            ("example.com", "93.184.216.34", PUBLIC_ONLY),
            ("badexample.com", "93.184.216.34", PUBLIC_ONLY),
            ("forge.corp:3000", "10.0.0.1", PUBLIC_ONLY),
            ("forge.corp:22", "10.0.0.1", NEITHER),
            ("api.model.test", "10.0.0.1", BOTH),
            ("host.containers.internal:11434", "127.0.0.1", BOTH),
            ("host.containers.internal:80", "127.0.0.1", NEITHER),
        ] {
            let target: Target = target.parse().unwrap();
            let reaches = |mode| {
                let access = access(mode);
                access.permits(
                    access.standing(&target),
                    address.parse().unwrap(),
                    target.port,
                    &own,
                )
            };
            for mode in [Mode::Public, Mode::Allowlist, Mode::None] {
                assert_eq!(
                    reaches(mode),
                    reached_in.contains(&mode),
                    "{target} at {address}, {mode}"
                );
            }
        }
    }

    #[test]
    fn a_masked_name_is_never_looked_up_and_reads_back() {
        let host = Host::masked(&"LONG_".repeat(20).parse().unwrap());
        assert_eq!(host.as_str().parse().as_ref(), Ok(&host));
        assert_eq!(access(Mode::Public).standing(&Target { host, port: 443 }), Standing::Unlisted);
    }

    #[test]
    fn approving_a_name_does_not_open_this_machine() {
        let opens = |target: &str, address: &str| {
            let standing = Standing::once_approved(&target.parse().unwrap());
            Access::default().permits(standing, address.parse().unwrap(), 443, &[])
        };
        assert!(opens("docs.test", "10.0.0.1"));
        assert!(opens("host.containers.internal", "127.0.0.1"));
        assert!(!opens("docs.test", "127.0.0.1"));
        assert!(!opens("docs.test", "169.254.169.254"));
    }

    #[test]
    fn the_entry_that_a_refusal_names_does_allow_the_target() {
        for target in ["a.test", "a.test:8080", "[::1]:443", "host.containers.internal:80"] {
            let target: Target = target.parse().unwrap();
            let mended = Access {
                mode: Mode::Allowlist,
                allow: vec![target.as_rule().parse().unwrap()],
                ..Access::default()
            };
            assert_eq!(mended.standing(&target), Standing::Named);
        }
    }
}
