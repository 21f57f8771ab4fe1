//! Makes the connections that hyper's pool asks for.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use agentd_core::network::Target;
use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;

use super::dialer::Dialer;
use super::proxy::Payload;
use super::tls::{HttpVersions, TlsClient};
use crate::failure::Failure;
use crate::stream::Stream;

#[derive(Clone)]
pub struct Connector {
    pub dialer: Arc<Dialer>,
    pub tls: Arc<TlsClient>,
    pub versions: HttpVersions,
}

impl Connector {
    async fn connect(self, uri: Uri) -> Result<PooledStream, Failure> {
        let authority = uri.authority().map(|authority| authority.as_str()).unwrap_or_default();
        let target =
            |usual_port| Target::parse(authority, usual_port).map_err(Failure::Unreachable);

        if uri.scheme_str() == Some("https") {
            self.connect_secure(&target(443)?).await
        } else {
            self.connect_plain(&target(80)?).await
        }
    }

    async fn connect_plain(&self, target: &Target) -> Result<PooledStream, Failure> {
        let is_proxy = self.dialer.uses_proxy(target, Payload::PlainHttp);
        let stream = self.dialer.dial(target, Payload::PlainHttp).await?;
        Ok(PooledStream { stream: TokioIo::new(Box::new(stream)), is_proxy, is_h2: false })
    }

    async fn connect_secure(&self, target: &Target) -> Result<PooledStream, Failure> {
        let stream = self.dialer.dial(target, Payload::Opaque).await?;
        let tls = self.tls.connect(stream, &target.host, self.versions).await.map_err(|error| {
            Failure::Unreachable(format!(
                "agentd cannot make a trusted connection to {target}: {error:#}; a private \
                 authority belongs in the daemon's SSL_CERT_FILE"
            ))
        })?;

        let (_, negotiated) = tls.get_ref();
        let is_h2 = negotiated.alpn_protocol() == Some(b"h2");
        Ok(PooledStream { stream: TokioIo::new(Box::new(tls)), is_proxy: false, is_h2 })
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = PooledStream;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<PooledStream, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

/// A connection as hyper's pool wants it.
pub struct PooledStream {
    stream: TokioIo<Box<dyn Stream>>,
    is_proxy: bool,
    is_h2: bool,
}

impl Connection for PooledStream {
    fn connected(&self) -> Connected {
        if self.is_h2 {
            Connected::new().negotiated_h2()
        } else {
            Connected::new().proxy(self.is_proxy)
        }
    }
}

impl Read for PooledStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for PooledStream {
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
