//! Decides on a target, and connects to the very address that was decided on.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use agentd_core::network::{NetworkEvent, Standing, Target};
use futures_util::future::select_ok;
use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tower_service::Service;

use crate::session::SessionGateway;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it.
const STAGGER: Duration = Duration::from_millis(250);

/// The text is for the session.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
}

/// What will travel over a connection. The daemon's own proxy treats the two differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cargo {
    Bytes,
    PlainHttp,
}

impl SessionGateway {
    pub(crate) async fn dial(
        self: &Arc<Self>,
        target: &Target,
        cargo: Cargo,
    ) -> Result<Counted, Failure> {
        let proxy = self.proxy_for(target, cargo);
        let connecting = async {
            let addresses = match self.decide(target, proxy.is_some()).await? {
                Ok(addresses) => addresses,
                Err(why) => return Ok(Err(why)),
            };
            self.note(NetworkEvent::Connecting { target: target.clone() });
            let place = Arc::clone(&self.upstreams).try_acquire_owned().ok();
            let place =
                anyhow::Context::context(place, "the session has too many connections open")?;
            let pinned = Target {
                host: addresses.first().map_or(target.host.clone(), |address| (*address).into()),
                port: target.port,
            };
            let stream = match &proxy {
                Some(proxy) => {
                    tokio::time::timeout(CONNECT_TIMEOUT, through(proxy, &pinned, cargo)).await??
                }
                None => {
                    tokio::time::timeout(CONNECT_TIMEOUT, directly(&addresses, target.port))
                        .await??
                }
            };
            stream.set_nodelay(true)?;
            anyhow::Ok(Ok((stream, place)))
        };
        match connecting.await {
            Ok(Ok((stream, place))) => Ok(Counted {
                stream,
                _place: place,
                session: Arc::downgrade(self),
                target: target.clone(),
                sent: 0,
                received: 0,
            }),
            Ok(Err(why)) => {
                self.note_unconnected(target, false, &why);
                Err(Failure::Refused(self.settings.access.refusal(
                    target,
                    &self.settings.profile,
                    &why,
                )))
            }
            Err(error) => {
                self.note_unconnected(target, true, &format!("{error:#}"));
                Err(Failure::Unreachable(format!("agentd cannot reach {target}: {error:#}")))
            }
        }
    }

    pub(crate) fn note_unconnected(&self, target: &Target, allowed: bool, reason: &str) {
        self.note(NetworkEvent::Connection {
            target: target.clone(),
            allowed,
            bytes_sent: 0,
            bytes_received: 0,
            reason: Some(reason.into()),
        });
    }

    pub(crate) fn proxy_for(&self, target: &Target, cargo: Cargo) -> Option<Intercept> {
        let scheme = if cargo == Cargo::PlainHttp { "http" } else { "https" };
        self.gateway
            .proxies
            .intercept(&format!("{scheme}://{target}").parse().ok()?)
            .filter(|_| !target.host.is_loopback())
    }

    /// The addresses that may be used, or why none may. With none, the daemon's proxy finds one.
    async fn decide(
        self: &Arc<Self>,
        target: &Target,
        has_proxy: bool,
    ) -> anyhow::Result<Result<Vec<IpAddr>, String>> {
        if target.host.is_masked() {
            return Ok(Err("its real name holds the value of a credential".into()));
        }
        let access = &self.settings.access;
        let answer = self.traffic.lock().unwrap().answers.get(target).copied();
        let checked = match answer {
            Some(false) => return Ok(Err("the operator denied it".into())),
            Some(true) => {
                return self.check(target, Standing::once_approved(target), has_proxy).await;
            }
            None => self.check(target, access.standing(target), has_proxy).await?,
        };
        match access.ask_seconds.filter(|_| checked.is_err()) {
            None => Ok(checked),
            Some(seconds) => match self.ask(target, Duration::from_secs_f64(seconds)).await {
                Ok(()) => self.check(target, Standing::once_approved(target), has_proxy).await,
                Err(why) => Ok(Err(why)),
            },
        }
    }

    async fn check(
        &self,
        target: &Target,
        standing: Standing,
        has_proxy: bool,
    ) -> anyhow::Result<Result<Vec<IpAddr>, String>> {
        let mut addresses = match standing {
            Standing::Unlisted => return Ok(Err("it is not listed".into())),
            Standing::Named if has_proxy => return Ok(Ok(Vec::new())),
            Standing::Named => return Ok(Ok(self.resolve(target).await?)),
            Standing::Covered | Standing::Open => match self.resolve(target).await {
                // Behind a proxy, often only the proxy can look up public names.
                Err(_)
                    if has_proxy
                        && (standing == Standing::Covered || !target.host.looks_internal()) =>
                {
                    return Ok(Ok(Vec::new()));
                }
                resolved => resolved?,
            },
        };
        let own = own_addresses()?;
        addresses
            .retain(|address| self.settings.access.permits(standing, *address, target.port, &own));
        Ok(if addresses.is_empty() {
            Err("its address is private, or this machine's own".into())
        } else {
            Ok(addresses)
        })
    }

    async fn resolve(&self, Target { host, port }: &Target) -> anyhow::Result<Vec<IpAddr>> {
        if let Some(address) = host.address() {
            return Ok(vec![address]);
        } else if host.is_loopback() {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        let name = (host.as_str().to_owned(), *port);
        let looking = async {
            // A look-up cannot be cancelled, and takes a thread that every session needs.
            let turn = Arc::clone(&self.lookups).acquire_owned().await;
            agentd_host::blocking(move || (name.to_socket_addrs(), turn).0).await
        };
        Ok(tokio::time::timeout(CONNECT_TIMEOUT, looking).await??.map(|found| found.ip()).collect())
    }
}

fn own_addresses() -> nix::Result<Vec<IpAddr>> {
    let addresses = nix::ifaddrs::getifaddrs()?.filter_map(|interface| {
        let address = interface.address?;
        address
            .as_sockaddr_in()
            .map(|v4| v4.ip().into())
            .or(address.as_sockaddr_in6().map(|v6| v6.ip().into()))
    });
    Ok(addresses.collect())
}

async fn directly(addresses: &[IpAddr], port: u16) -> anyhow::Result<TcpStream> {
    anyhow::ensure!(!addresses.is_empty(), "the name has no address");
    let attempts = addresses.iter().zip(0..).map(|(address, rank)| {
        Box::pin(async move {
            if rank > 0 {
                tokio::time::sleep(STAGGER * rank).await;
            }
            TcpStream::connect(SocketAddr::new(*address, port)).await
        })
    });
    Ok(select_ok(attempts).await?.0)
}

async fn through(proxy: &Intercept, target: &Target, cargo: Cargo) -> anyhow::Result<TcpStream> {
    anyhow::ensure!(
        proxy.uri().scheme_str() == Some("http"),
        "the daemon's proxy must be an http:// one"
    );
    if cargo == Cargo::PlainHttp {
        return Ok(HttpConnector::new().call(proxy.uri().clone()).await?.into_inner());
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(authorization) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(authorization.clone());
    }
    Ok(tunnel.call(format!("https://{target}").parse::<Uri>()?).await?.into_inner())
}

/// A connection that enters the journal when it ends.
pub struct Counted {
    stream: TcpStream,
    _place: OwnedSemaphorePermit,
    /// Weak, because the session's pools hold idle connections.
    session: Weak<SessionGateway>,
    target: Target,
    sent: u64,
    received: u64,
}

impl Counted {
    fn count(&mut self, sent: usize, received: usize) {
        (self.sent, self.received) = (self.sent + sent as u64, self.received + received as u64);
        if let Some(session) = self.session.upgrade() {
            *session.settings.last_sign_of_life.lock().unwrap() = std::time::Instant::now();
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        if let Some(session) = self.session.upgrade() {
            let target = self.target.clone();
            session.note(NetworkEvent::Connection {
                target,
                allowed: true,
                bytes_sent: self.sent,
                bytes_received: self.received,
                reason: None,
            });
        }
    }
}

impl AsyncRead for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.count(0, buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Counted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let length = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        self.count(length, 0);
        Poll::Ready(Ok(length))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
