//! Connects to the very address that the policy has decided on.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use agentd_core::network::{NetworkEvent, Target};
use anyhow::{Context, ensure};
use futures_util::future::select_ok;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::counted::CountedStream;
use super::proxy::{Payload, Proxies, Proxy};
use crate::failure::Failure;
use crate::journal::Journal;
use crate::policy::{ConnectError, Policy};

/// One HTTP/2 connection can ask for many of these, and idle ones stay in the pools.
const MAX_CONNECTIONS: usize = 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it.
const STAGGER: Duration = Duration::from_millis(250);

pub struct Dialer {
    policy: Policy,
    proxies: Arc<Proxies>,
    journal: Arc<Journal>,
    last_sign_of_life: Arc<Mutex<Instant>>,
    permits: Arc<Semaphore>,
}

impl Dialer {
    pub fn new(
        policy: Policy,
        proxies: Arc<Proxies>,
        journal: Arc<Journal>,
        last_sign_of_life: Arc<Mutex<Instant>>,
    ) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Self { policy, proxies, journal, last_sign_of_life, permits }
    }

    pub fn uses_proxy(&self, target: &Target, payload: Payload) -> bool {
        self.proxies.find(target, payload).is_some()
    }

    /// Every attempt enters the journal, however it ends.
    pub async fn dial(&self, target: &Target, payload: Payload) -> Result<CountedStream, Failure> {
        match self.try_dial(target, payload).await {
            Ok(stream) => Ok(stream),
            Err(ConnectError::Refused(refusal)) => {
                self.journal.record_refused(target, refusal.to_string());
                Err(Failure::Refused(self.policy.explain(target, &refusal)))
            }
            Err(ConnectError::Failed(error)) => {
                self.journal.record_unreachable(target, format!("{error:#}"));
                Err(Failure::Unreachable(format!("agentd cannot reach {target}: {error:#}")))
            }
        }
    }

    async fn try_dial(
        &self,
        target: &Target,
        payload: Payload,
    ) -> Result<CountedStream, ConnectError> {
        let proxy = self.proxies.find(target, payload);
        let addresses = self.policy.decide(target, proxy.is_some()).await?;
        self.journal.record(NetworkEvent::Connecting { target: target.clone() });

        let permit = self.permits.clone().try_acquire_owned().ok();
        let permit = permit.context("the session has too many connections open")?;
        let stream = connect(target, &addresses, proxy, payload).await?;

        Ok(CountedStream::new(
            stream,
            target.clone(),
            permit,
            self.journal.clone(),
            self.last_sign_of_life.clone(),
        ))
    }
}

async fn connect(
    target: &Target,
    addresses: &[IpAddr],
    proxy: Option<Proxy>,
    payload: Payload,
) -> anyhow::Result<TcpStream> {
    let stream = match proxy {
        Some(proxy) => {
            // Given the name, the proxy could find another address than the one that was checked.
            let pinned = match addresses.first() {
                Some(address) => Target { host: (*address).into(), port: target.port },
                None => target.clone(),
            };
            timeout(CONNECT_TIMEOUT, proxy.connect(&pinned, payload)).await??
        }
        None => timeout(CONNECT_TIMEOUT, connect_to_any(addresses, target.port)).await??,
    };

    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn connect_to_any(addresses: &[IpAddr], port: u16) -> anyhow::Result<TcpStream> {
    ensure!(!addresses.is_empty(), "the name has no address");

    let attempts = addresses.iter().zip(0..).map(|(address, rank)| {
        Box::pin(async move {
            if rank > 0 {
                tokio::time::sleep(STAGGER * rank).await;
            }
            TcpStream::connect(SocketAddr::new(*address, port)).await
        })
    });
    let (stream, _slower) = select_ok(attempts).await?;
    Ok(stream)
}
