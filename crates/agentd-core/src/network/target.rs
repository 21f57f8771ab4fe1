//! Hosts, targets and the rules that match them, each in one spelling.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::VariableName;

/// ssh, http, https and git. A rule without a port covers these.
pub const USUAL_PORTS: [u16; 4] = [22, 80, 443, 9418];

/// Stands for the host's loopback, which a session cannot name otherwise.
pub const HOST_LOOPBACK: &str = "host.containers.internal";

/// No resolver knows a name under `.invalid`.
const MASKED_DOMAIN: &str = ".masked.invalid";

const FORM: &str = "write a host, or HOST:PORT, without a scheme or a path";

/// A lower-case name without a final dot, or an address. IPv6 is in brackets.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct Host(String);

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

/// An entry of `allow`: `HOST`, `*.DOMAIN`, or either with `:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    pub host: Host,
    pub is_wildcard: bool,
    pub port: Option<u16>,
}

impl Host {
    /// What stands for a name that holds the value of `credential`.
    pub fn masked(credential: &VariableName) -> Self {
        Self(format!("{:.63}{MASKED_DOMAIN}", credential.as_str().to_lowercase()))
    }

    pub fn is_masked(&self) -> bool {
        self.0.ends_with(MASKED_DOMAIN)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without the brackets of an IPv6 address.
    pub fn bare(&self) -> &str {
        self.0.trim_matches(['[', ']'])
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.bare().parse().ok()
    }

    /// Whether no public resolver could know this name.
    pub fn looks_internal(&self) -> bool {
        let private =
            ["internal", "local", "localhost", "localdomain", "lan", "home", "corp", "arpa"];
        self.0.rsplit_once('.').is_none_or(|(_, top)| private.contains(&top))
    }

    /// Whether this names the host's own loopback, with no look-up.
    pub fn is_loopback(&self) -> bool {
        [HOST_LOOPBACK, "localhost"].contains(&self.as_str())
            || self.address().is_some_and(|address| address.is_loopback())
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self(address.to_string()),
            IpAddr::V6(address) => Self(format!("[{address}]")),
        }
    }
}

impl FromStr for Host {
    type Err = String;

    /// As browsers read it, so `0x7f.1` is an address and not a name.
    fn from_str(text: &str) -> Result<Self, String> {
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match url::Host::parse(text.strip_suffix('.').unwrap_or(text)) {
            Ok(url::Host::Domain(name)) if name.len() <= 253 && name.split('.').all(is_label) => {
                Ok(Self(name))
            }
            Ok(url::Host::Ipv4(address)) => Ok(IpAddr::from(address).into()),
            Ok(url::Host::Ipv6(address)) => Ok(IpAddr::from(address).into()),
            _ if text.contains('*') => Err("name the host in full, without a *".into()),
            _ => Err(FORM.into()),
        }
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

fn host_and_port(text: &str) -> Result<(Host, Option<u16>), String> {
    let text = text.trim();
    match text.rsplit_once(':') {
        // The colons of an IPv6 address stand before its bracket.
        Some((host, port)) if !port.ends_with(']') => {
            let host = host.parse()?;
            let port: NonZeroU16 = port.parse().map_err(|_| FORM)?;
            Ok((host, Some(port.get())))
        }
        _ => Ok((text.parse()?, None)),
    }
}

impl Target {
    pub fn parse(text: &str, default_port: u16) -> Result<Self, String> {
        let (host, port) = host_and_port(text)?;
        Ok(Self { host, port: port.unwrap_or(default_port) })
    }

    /// The shortest entry of `allow` that covers this.
    pub fn as_rule(&self) -> String {
        if USUAL_PORTS.contains(&self.port) && !self.host.is_loopback() {
            self.host.0.clone()
        } else {
            self.to_string()
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, 443)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host.0, self.port)
    }
}

impl Rule {
    pub fn covers(&self, target: &Target) -> bool {
        let covers_host = match target.host.0.strip_suffix(&self.host.0) {
            Some(subdomains) if self.is_wildcard => subdomains.ends_with('.'),
            Some(subdomains) => subdomains.is_empty(),
            None => false,
        };
        let covers_port = match self.port {
            Some(port) => port == target.port,
            None => USUAL_PORTS.contains(&target.port),
        };
        covers_host && covers_port
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let domain = text.trim().strip_prefix("*.");
        let (host, port) = host_and_port(domain.unwrap_or(text))
            .map_err(|form| format!("{form}; *.DOMAIN covers its subdomains"))?;

        let is_wildcard = domain.is_some();
        if is_wildcard && host.address().is_some() {
            return Err("a wildcard needs a name, not an address".into());
        }
        if !is_wildcard && port.is_none() && host.is_loopback() {
            return Err(format!("the host's loopback needs a port, as in {}:11434", host.0));
        }
        Ok(Self { host, is_wildcard, port })
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(Rule { host, is_wildcard, port }: Rule) -> Self {
        let wildcard = if is_wildcard { "*." } else { "" };
        match port {
            Some(port) => format!("{wildcard}{}:{port}", host.0),
            None => format!("{wildcard}{}", host.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_target_is_the_same_target() {
        for (typed, target) in [
            (" API.Example.com. ", "api.example.com:443"),
            ("bücher.example:80", "xn--bcher-kva.example:80"),
            ("0x7f.1:80", "127.0.0.1:80"),
            ("2852039166", "169.254.169.254:443"),
            ("[::ffff:10.0.0.1]:22", "10.0.0.1:22"),
            ("[0:0::1]", "[::1]:443"),
        ] {
            assert_eq!(typed.parse::<Target>().unwrap().to_string(), target);
        }
    }

    #[test]
    fn anything_but_a_host_and_a_port_is_refused() {
        for typed in [
            "",
            "*",
            "https://a.test",
            "a.test/path",
            "me@a.test",
            "a.test:0",
            "a.test:99999",
            "a..test",
            "a\"b",
            "*.10.0.0.1",
            "a.*.test",
            "localhost",
        ] {
            assert!(typed.parse::<Rule>().is_err(), "{typed}");
        }
    }
}
