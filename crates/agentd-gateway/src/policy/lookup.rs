//! Finds the real addresses of a target, and this machine's own.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use agentd_core::network::Target;
use anyhow::Result;
use tokio::sync::Semaphore;

const MAX_LOOKUPS: usize = 8;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// One session's use of the machine's resolver.
pub struct Lookups {
    permits: Arc<Semaphore>,
}

impl Lookups {
    pub fn new() -> Self {
        Self { permits: Arc::new(Semaphore::new(MAX_LOOKUPS)) }
    }

    pub async fn resolve(&self, Target { host, port }: &Target) -> Result<Vec<IpAddr>> {
        if let Some(address) = host.address() {
            return Ok(vec![address]);
        }
        if host.is_loopback() {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }

        let name = (host.as_str().to_owned(), *port);
        let lookup = async {
            // A look-up cannot be cancelled, and takes a thread that every session needs.
            let permit = self.permits.clone().acquire_owned().await;
            agentd_host::blocking(move || {
                let _permit = permit;
                name.to_socket_addrs()
            })
            .await
        };

        let found = tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await??;
        Ok(found.map(|address| address.ip()).collect())
    }
}

pub fn own_addresses() -> Result<Vec<IpAddr>> {
    let mut own = Vec::new();
    for address in nix::ifaddrs::getifaddrs()?.filter_map(|interface| interface.address) {
        if let Some(v4) = address.as_sockaddr_in() {
            own.push(v4.ip().into());
        } else if let Some(v6) = address.as_sockaddr_in6() {
            own.push(v6.ip().into());
        }
    }
    Ok(own)
}
