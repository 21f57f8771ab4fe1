//! Pooled HTTP connections to the real servers. Each is dialled through the policy.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use agentd_core::network::Target;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::dial::{Cargo, Failure};
use crate::entrance::Stream;
use crate::reply::Body;
use crate::session::SessionGateway;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// One of each for any version of HTTP, then one for HTTP/1.1 alone, which an upgrade needs.
pub struct Connectors([TlsConnector; 2]);
pub struct Pools([Client<Dialler, Body>; 2]);

impl Connectors {
    /// Trusts the machine's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    fn load() -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        let config = builder
            .expect("the provider has the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        Self([&["h2", "http/1.1"][..], &["http/1.1"]].map(|protocols| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
            Arc::new(config).into()
        }))
    }
}

impl SessionGateway {
    /// Has the machine's certificates read before the first call needs them.
    pub(crate) fn warm_up(&self) {
        let gateway = Arc::clone(&self.gateway);
        tokio::task::spawn_blocking(move || {
            gateway.tls.get_or_init(Connectors::load);
        });
    }

    pub(crate) async fn send(
        self: &Arc<Self>,
        request: Request<Body>,
        upgrades: bool,
    ) -> Result<Response<Incoming>, Failure> {
        let pools = self.pools.get_or_init(|| {
            Pools([0, 1].map(|kind| {
                let mut builder = Client::builder(self.tasks.clone());
                builder.timer(TokioTimer::new()).http2_keep_alive_interval(IDLE_TIMEOUT);
                builder
                    .pool_timer(TokioTimer::new())
                    .pool_idle_timeout(IDLE_TIMEOUT)
                    .build(Dialler { session: Arc::downgrade(self), kind })
            }))
        });
        let host = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        pools.0[usize::from(upgrades)].request(request).await.map_err(|error| {
            let error = anyhow::Error::new(error);
            let known = error.chain().find_map(|cause| cause.downcast_ref::<Failure>().cloned());
            known.unwrap_or_else(|| {
                Failure::Unreachable(format!("agentd got no answer from {host}: {error:#}"))
            })
        })
    }
}

#[derive(Clone)]
struct Dialler {
    session: Weak<SessionGateway>,
    kind: usize,
}

impl Dialler {
    async fn connect(self, uri: Uri) -> Result<Line, Failure> {
        let session =
            self.session.upgrade().ok_or(Failure::Unreachable("the session has ended".into()))?;
        let is_secure = uri.scheme_str() == Some("https");
        let authority = uri.authority().map(|authority| authority.as_str()).unwrap_or_default();
        let target = Target::parse(authority, if is_secure { 443 } else { 80 })
            .map_err(Failure::Unreachable)?;
        if !is_secure {
            let is_proxy = session.proxy_for(&target, Cargo::PlainHttp).is_some();
            return Ok(Line {
                stream: TokioIo::new(Box::new(session.dial(&target, Cargo::PlainHttp).await?)),
                is_proxy,
                is_h2: false,
            });
        }
        let stream = session.dial(&target, Cargo::Bytes).await?;
        let handshake = async {
            let connector = &session.gateway.tls.get_or_init(Connectors::load).0[self.kind];
            let name = ServerName::try_from(target.host.bare().to_owned())?;
            anyhow::Ok(
                tokio::time::timeout(HANDSHAKE_TIMEOUT, connector.connect(name, stream)).await??,
            )
        };
        let tls = handshake.await.map_err(|error| {
            Failure::Unreachable(format!(
                "agentd cannot make a trusted connection to {target}: {error:#}; a private \
                 authority belongs in the daemon's SSL_CERT_FILE"
            ))
        })?;
        let is_h2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Line { stream: TokioIo::new(Box::new(tls)), is_proxy: false, is_h2 })
    }
}

impl tower_service::Service<Uri> for Dialler {
    type Response = Line;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Line, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

/// A connection as hyper's pool wants it.
struct Line {
    stream: TokioIo<Box<dyn Stream>>,
    is_proxy: bool,
    is_h2: bool,
}

impl Connection for Line {
    fn connected(&self) -> Connected {
        if self.is_h2 {
            Connected::new().negotiated_h2()
        } else {
            Connected::new().proxy(self.is_proxy)
        }
    }
}

impl Read for Line {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Line {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
