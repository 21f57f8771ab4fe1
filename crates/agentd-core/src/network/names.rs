//! For tools that ignore proxy variables: each name gets a loopback address of its own in the
//! container, so the address that a connection arrives at says which host it means.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use super::{Access, Host, Mode, Rule, Target, USUAL_PORTS};

/// Both are privileged ports, which no server of the session's could want.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 808);
pub const DNS_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);

const FIRST: u32 = Ipv4Addr::new(127, 64, 0, 1).to_bits();
const MAX_NAMES: usize = 10_000;

/// What init sets up in the container.
#[derive(Serialize, Deserialize)]
pub struct Relays {
    /// Listed IP addresses. The container's loopback takes them as its own.
    pub addresses: BTreeSet<Ipv4Addr>,
    pub listeners: Vec<SocketAddrV4>,
}

pub struct Names {
    hosts: Vec<Host>,
    indexes: HashMap<Host, usize>,
    listed: Vec<Rule>,
}

impl Names {
    /// The listed hosts come first, so they have the same addresses under every daemon.
    pub fn new(access: &Access) -> Self {
        let targets =
            access.opened().chain(access.repo.iter().filter(|_| access.mode == Mode::Public));
        let exact = targets.map(|Target { host, port }| Rule {
            host: host.clone(),
            is_wildcard: false,
            port: Some(*port),
        });
        let listed: Vec<Rule> = access.allow.iter().cloned().chain(exact).collect();
        let mut names = Self { hosts: Vec::new(), indexes: HashMap::new(), listed: listed.clone() };
        for rule in listed.iter().filter(|rule| !rule.is_wildcard) {
            names.assign(&rule.host);
        }
        names
    }

    pub fn address_of(&self, host: &Host) -> Option<Ipv4Addr> {
        match host.address() {
            // These need no look-up, so a connection to them stays at that address.
            _ if host.as_str() == "localhost" => Some(Ipv4Addr::LOCALHOST),
            Some(IpAddr::V4(address)) => Some(address),
            Some(_) => None,
            None => self.indexes.get(host).map(|index| Ipv4Addr::from_bits(FIRST + *index as u32)),
        }
    }

    /// Gives `host` an address, and says whether that is new.
    pub fn assign(&mut self, host: &Host) -> bool {
        let is_new = self.hosts.len() < MAX_NAMES
            && host.address().is_none()
            && self.address_of(host).is_none();
        if is_new {
            self.indexes.insert(host.clone(), self.hosts.len());
            self.hosts.push(host.clone());
        }
        is_new
    }

    /// What a connection that arrived at `local` wants to reach.
    pub fn target_at(&self, local: SocketAddrV4) -> Option<Target> {
        let assigned = local
            .ip()
            .to_bits()
            .checked_sub(FIRST)
            .and_then(|index| self.hosts.get(index as usize));
        let mut listed = self
            .listed
            .iter()
            .filter(|rule| rule.port.is_none_or(|port| port == local.port()))
            .map(|rule| &rule.host);
        let host =
            assigned.or_else(|| listed.find(|host| self.address_of(host) == Some(*local.ip())))?;
        Some(Target { host: host.clone(), port: local.port() })
    }

    /// Where to listen. A listed host's port is taken only at that host's address, which leaves
    /// it free on localhost for the session's own servers.
    pub fn relays(&self) -> Relays {
        let of_wildcards =
            self.listed.iter().filter(|rule| rule.is_wildcard).filter_map(|rule| rule.port);
        let everywhere: BTreeSet<u16> = of_wildcards.chain(USUAL_PORTS).collect();
        let single = self.listed.iter().filter_map(|rule| {
            let port = rule.port.filter(|port| !everywhere.contains(port))?;
            Some(SocketAddrV4::new(self.address_of(&rule.host)?, port))
        });
        let all: BTreeSet<SocketAddrV4> = everywhere
            .iter()
            .map(|port| SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, *port))
            .chain(single)
            .collect();
        let written = self.listed.iter().filter_map(|rule| self.address_of(&rule.host));
        Relays {
            addresses: written.filter(|address| !address.is_loopback()).collect(),
            listeners: all
                .into_iter()
                .filter(|relay| relay.port() != PROXY_ADDRESS.port())
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_finds_its_name_and_localhost_stays_free() {
        let allow = ["db.corp:5432", "*.corp:8443", "10.0.0.1:7000"]
            .map(|rule| rule.parse().unwrap())
            .into();
        let mut names = Names::new(&Access {
            allow,
            repo: Some("localhost:3000".parse().unwrap()),
            ..Access::default()
        });
        let relays: Vec<String> =
            names.relays().listeners.iter().map(ToString::to_string).collect();
        assert_eq!(
            relays,
            [
                "0.0.0.0:22",
                "0.0.0.0:80",
                "0.0.0.0:443",
                "0.0.0.0:8443",
                "0.0.0.0:9418",
                "10.0.0.1:7000",
                "127.0.0.1:3000",
                "127.64.0.1:5432"
            ]
        );
        let host = "a.test".parse().unwrap();
        assert!(names.assign(&host) && !names.assign(&host));
        let target =
            |local: &str| names.target_at(local.parse().unwrap()).map(|target| target.to_string());
        assert_eq!(target("127.64.0.2:22").unwrap(), "a.test:22");
        assert_eq!(target("127.0.0.1:3000").unwrap(), "localhost:3000");
        assert_eq!([target("127.0.0.1:80"), target("127.64.0.3:80")], [None, None]);
    }
}
