//! Accepts a session's connections, learns each one's target, and sends it on its way.

use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::network::{Host, PROXY_ADDRESS, Target};
use agentd_host::net::{Connection, Datagram};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::TlsAcceptor;

use crate::dial::{Cargo, Counted, Failure};
use crate::exchange::Destination;
use crate::reply::{Body, answer};
use crate::session::SessionGateway;

const BUFFER_BYTES: usize = 64 << 10;
const TLS_HANDSHAKE: u8 = 0x16;
/// How long a refused client has to speak first.
const GREETING_PATIENCE: Duration = Duration::from_secs(2);

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// Held for as long as a connection is open.
type Place = Arc<OwnedSemaphorePermit>;

enum Route {
    Tunnel(Counted),
    Brokered,
    Failed(Failure),
}

impl SessionGateway {
    /// Starts to serve what the container sends to the resolver, the proxy and the relays.
    pub fn serve(
        self: &Arc<Self>,
        lookups: BoxStream<'static, Datagram>,
        connections: BoxStream<'static, Connection>,
    ) {
        if !self.settings.access.brokered.is_empty() {
            self.warm_up();
        }
        self.tasks.spawn(Arc::clone(self).answer_lookups(lookups));
        self.tasks.spawn(Arc::clone(self).accept(connections));
    }

    async fn accept(self: Arc<Self>, mut connections: BoxStream<'static, Connection>) {
        while let Some(Connection { destination, stream }) = connections.next().await {
            let Ok(place) = Arc::clone(&self.connections).acquire_owned().await else { return };
            let (session, place) = (Arc::clone(&self), Arc::new(place));
            if destination == PROXY_ADDRESS {
                self.tasks.spawn(session.serve_proxy(stream, place));
            } else {
                self.tasks.spawn(session.serve_relay(stream, destination, place));
            }
        }
    }

    async fn serve_relay(self: Arc<Self>, stream: impl Stream, local: SocketAddrV4, place: Place) {
        let Some(target) = self.names.lock().unwrap().target_at(local) else { return };
        let target = Target { host: self.masked(target.host), ..target };
        let route = self.route(&target).await;
        self.carry(stream, target, route, place).await;
    }

    async fn serve_proxy(self: Arc<Self>, stream: impl Stream, place: Place) {
        let session = Arc::clone(&self);
        self.serve_http(stream, move |request| {
            Arc::clone(&session).proxy(request, Arc::clone(&place))
        })
        .await;
    }

    async fn proxy(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        place: Place,
    ) -> Response<Body> {
        let is_secure = request.uri().scheme_str() != Some("http");
        let target = request.uri().authority().map(|authority| {
            Target::parse(
                authority.as_str().rsplit('@').next().unwrap_or_default(),
                if is_secure { 443 } else { 80 },
            )
        });
        let Some(Ok(target)) =
            target.filter(|_| matches!(request.uri().scheme_str(), None | Some("http" | "https")))
        else {
            return answer(
                StatusCode::BAD_REQUEST,
                "agentd's proxy takes CONNECT, or a whole http or https URL",
            );
        };
        let target = Target { host: self.masked(target.host), ..target };
        if request.method() != Method::CONNECT {
            return self.exchange(request, Destination { target, is_secure, place }).await;
        }
        // Agents retry a refused CONNECT for minutes and never show its text. Inside TLS they do,
        // if the certificate has the name that they asked for.
        let can_refuse_inside =
            target.port == 443 && target.host.address().is_none() && !target.host.is_masked();
        match self.route(&target).await {
            Route::Failed(failure @ Failure::Unreachable(_)) => failure.into(),
            Route::Failed(failure) if !can_refuse_inside => failure.into(),
            route => {
                let (upgrade, session) = (hyper::upgrade::on(&mut request), Arc::clone(&self));
                self.tasks.spawn(async move {
                    if let Ok(upgraded) = upgrade.await {
                        session.carry(TokioIo::new(upgraded), target, route, place).await;
                    }
                });
                Response::new(Body::default())
            }
        }
    }

    async fn route(self: &Arc<Self>, target: &Target) -> Route {
        if self.settings.access.intercepts(target) {
            return Route::Brokered;
        }
        self.dial(target, Cargo::Bytes).await.map_or_else(Route::Failed, Route::Tunnel)
    }

    async fn carry(
        self: Arc<Self>,
        client: impl Stream,
        target: Target,
        route: Route,
        place: Place,
    ) {
        let failure = match route {
            Route::Tunnel(server) => return splice(client, server).await,
            Route::Brokered => None,
            Route::Failed(failure) => Some(failure),
        };
        let mut client = BufReader::new(client);
        let patience =
            if failure.is_some() { GREETING_PATIENCE } else { agentd_core::units::LONGEST };
        let first_byte = tokio::time::timeout(patience, client.fill_buf())
            .await
            .ok()
            .and_then(|bytes| bytes.ok()?.first().copied());
        let is_secure = first_byte == Some(TLS_HANDSHAKE);
        if let Some(failure) = failure.as_ref().filter(|_| {
            !is_secure && (first_byte.is_none() || client.buffer().starts_with(b"SSH-"))
        }) {
            let _ = client.write_all(format!("{failure}\r\n").as_bytes()).await;
            return;
        }
        let destination = Destination { target: target.clone(), is_secure, place };
        if !is_secure {
            return self.serve_inside(client, destination, failure).await;
        }
        let Ok(config) = self.gateway.authority.server_for(&target.host) else { return };
        let Ok(tls) = TlsAcceptor::from(config).accept(client).await else { return };
        let named = tls.get_ref().1.server_name().and_then(|name| name.parse::<Host>().ok());
        let agrees = named.map_or(target.host.address().is_some(), |named| named == target.host);
        let failure = failure.or_else(|| {
            (!agrees).then(|| self.disagreement(&target, "the name in the TLS handshake"))
        });
        self.serve_inside(tls, destination, failure).await;
    }

    /// Serves the requests on a connection whose target is settled.
    async fn serve_inside(
        self: Arc<Self>,
        client: impl Stream,
        destination: Destination,
        failure: Option<Failure>,
    ) {
        let session = Arc::clone(&self);
        let serve = move |request| {
            let (session, destination, failure) =
                (Arc::clone(&session), destination.clone(), failure.clone());
            async move {
                match failure {
                    Some(failure) => failure.into(),
                    None => session.exchange(request, destination).await,
                }
            }
        };
        self.serve_http(client, serve).await;
    }

    async fn serve_http<Reply>(
        &self,
        client: impl Stream,
        serve: impl Fn(Request<Incoming>) -> Reply + Send + 'static,
    ) where
        Reply: Future<Output = Response<Body>> + Send + 'static,
    {
        let service = service_fn(move |request| {
            let reply = serve(request);
            async { Ok::<_, Infallible>(reply.await) }
        });
        let mut http = auto::Builder::new(self.tasks.clone());
        http.http2().max_concurrent_streams(64);
        // An agent may think for long between two requests.
        http.http1().timer(TokioTimer::new()).header_read_timeout(None);
        let _ = http.serve_connection_with_upgrades(TokioIo::new(client), service).await;
    }
}

pub async fn splice(mut client: impl Stream, mut server: impl Stream) {
    let _ = tokio::io::copy_bidirectional_with_sizes(
        &mut client,
        &mut server,
        BUFFER_BYTES / 4,
        BUFFER_BYTES,
    )
    .await;
}
