//! For tools that ignore proxy variables: each name gets a loopback address of its own in the
//! container, so the address that a connection arrives at says which host it means.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use super::access::{Access, Mode};
use super::target::{Host, Rule, Target, USUAL_PORTS};

/// Both are privileged ports, which no server of the session's could want.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 808);
pub const DNS_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);

const FIRST_ADDRESS: u32 = Ipv4Addr::new(127, 64, 0, 1).to_bits();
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
        let mut targets: Vec<&Target> = access.opened().collect();
        if access.mode == Mode::Public {
            targets.extend(&access.repo);
        }

        let mut listed = access.allow.clone();
        for Target { host, port } in targets {
            listed.push(Rule { host: host.clone(), is_wildcard: false, port: Some(*port) });
        }

        let mut names = Self { hosts: Vec::new(), indexes: HashMap::new(), listed: listed.clone() };
        for rule in listed.iter().filter(|rule| !rule.is_wildcard) {
            names.assign(&rule.host);
        }
        names
    }

    pub fn address_of(&self, host: &Host) -> Option<Ipv4Addr> {
        // `localhost` and addresses need no look-up, so a connection to them stays at that address.
        if host.as_str() == "localhost" {
            return Some(Ipv4Addr::LOCALHOST);
        }

        match host.address() {
            Some(IpAddr::V4(address)) => Some(address),
            Some(IpAddr::V6(_)) => None,
            None => {
                let index = *self.indexes.get(host)?;
                Some(Ipv4Addr::from_bits(FIRST_ADDRESS + index as u32))
            }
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
        let host = self.assigned_to(*local.ip()).or_else(|| self.listed_at(local))?;
        Some(Target { host: host.clone(), port: local.port() })
    }

    fn assigned_to(&self, address: Ipv4Addr) -> Option<&Host> {
        let index = address.to_bits().checked_sub(FIRST_ADDRESS)?;
        self.hosts.get(index as usize)
    }

    fn listed_at(&self, local: SocketAddrV4) -> Option<&Host> {
        self.listed
            .iter()
            .filter(|rule| rule.port.is_none_or(|port| port == local.port()))
            .map(|rule| &rule.host)
            .find(|host| self.address_of(host) == Some(*local.ip()))
    }

    /// Where to listen. A listed host's port is taken only at that host's address, which leaves
    /// it free on localhost for the session's own servers.
    pub fn relays(&self) -> Relays {
        let wildcards = self.listed.iter().filter(|rule| rule.is_wildcard);
        let ports_everywhere: BTreeSet<u16> =
            wildcards.filter_map(|rule| rule.port).chain(USUAL_PORTS).collect();
        let mut listeners: BTreeSet<SocketAddrV4> = ports_everywhere
            .iter()
            .map(|port| SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, *port))
            .collect();

        let mut addresses = BTreeSet::new();
        for rule in &self.listed {
            let Some(address) = self.address_of(&rule.host) else { continue };
            if !address.is_loopback() {
                addresses.insert(address);
            }
            if let Some(port) = rule.port
                && !ports_everywhere.contains(&port)
            {
                listeners.insert(SocketAddrV4::new(address, port));
            }
        }

        listeners.retain(|listener| listener.port() != PROXY_ADDRESS.port());
        Relays { addresses, listeners: listeners.into_iter().collect() }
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
        assert!(names.assign(&host));
        assert!(!names.assign(&host), "the name has its address already");

        let target =
            |local: &str| names.target_at(local.parse().unwrap()).map(|target| target.to_string());
        assert_eq!(target("127.64.0.2:22").unwrap(), "a.test:22");
        assert_eq!(target("127.0.0.1:3000").unwrap(), "localhost:3000");
        assert_eq!(target("127.0.0.1:80"), None);
        assert_eq!(target("127.64.0.3:80"), None);
    }
}
