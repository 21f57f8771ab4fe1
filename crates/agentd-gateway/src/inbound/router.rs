//! Sends a connection whose target is known on its way: into a tunnel, or to the forwarder.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::network::{Access, Host, Target};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_rustls::TlsAcceptor;

use super::authority::Authority;
use super::http;
use crate::failure::Failure;
use crate::forward::{ConnectionPermit, Destination, Forwarder};
use crate::outbound::{CountedStream, Dialer, Payload};
use crate::stream::{Stream, splice};
use crate::task_group::TaskGroup;

const TLS_HANDSHAKE: u8 = 0x16;
/// How long a refused client has to speak first.
const GREETING_TIMEOUT: Duration = Duration::from_secs(2);

pub enum Route {
    Tunnel(CountedStream),
    /// The gateway reads the requests, and connects for each.
    Brokered,
    Failed(Failure),
}

/// What a client speaks, by its first bytes.
#[derive(Clone, Copy, PartialEq)]
enum Greeting {
    Tls,
    Ssh,
    /// It waits for the server to speak first, or is gone.
    Silence,
    Other,
}

pub struct Router {
    pub access: Arc<Access>,
    pub dialer: Arc<Dialer>,
    pub authority: Arc<Authority>,
    pub forwarder: Arc<Forwarder>,
    pub tasks: TaskGroup,
}

impl Router {
    pub async fn route(&self, target: &Target) -> Route {
        if self.access.intercepts(target) {
            return Route::Brokered;
        }

        match self.dialer.dial(target, Payload::Opaque).await {
            Ok(server) => Route::Tunnel(server),
            Err(failure) => Route::Failed(failure),
        }
    }

    /// A client whose route has failed is told why, in the protocol that it speaks.
    pub async fn carry(
        &self,
        client: impl Stream,
        target: Target,
        route: Route,
        permit: ConnectionPermit,
    ) {
        let (failure, timeout) = match route {
            Route::Tunnel(server) => return splice(client, server).await,
            Route::Brokered => (None, agentd_core::units::LONGEST),
            Route::Failed(failure) => (Some(failure), GREETING_TIMEOUT),
        };

        let mut client = BufReader::new(client);
        let greeting = peek_greeting(&mut client, timeout).await;
        if let Some(failure) = &failure
            && matches!(greeting, Greeting::Ssh | Greeting::Silence)
        {
            let _ = client.write_all(format!("{failure}\r\n").as_bytes()).await;
            return;
        }

        let destination = Destination { target, is_secure: greeting == Greeting::Tls, permit };
        if destination.is_secure {
            self.serve_tls(client, destination, failure).await;
        } else {
            self.serve_requests(client, destination, failure).await;
        }
    }

    async fn serve_tls(
        &self,
        client: impl Stream,
        destination: Destination,
        mut failure: Option<Failure>,
    ) {
        let target = &destination.target;
        let Ok(config) = self.authority.server_for(&target.host) else { return };
        let Ok(client) = TlsAcceptor::from(config).accept(client).await else { return };

        let (_, handshake) = client.get_ref();
        let names_target = match handshake.server_name().map(str::parse::<Host>) {
            Some(Ok(name)) => name == target.host,
            // A handshake cannot name an address.
            _ => target.host.address().is_some(),
        };
        if failure.is_none() && !names_target {
            failure = Some(self.forwarder.refuse_mismatch(target, "the name in the TLS handshake"));
        }

        self.serve_requests(client, destination, failure).await;
    }

    /// With a `failure`, that is the answer to every request.
    async fn serve_requests(
        &self,
        client: impl Stream,
        destination: Destination,
        failure: Option<Failure>,
    ) {
        let forwarder = self.forwarder.clone();
        let handle = move |request| {
            let forwarder = forwarder.clone();
            let destination = destination.clone();
            let failure = failure.clone();
            async move {
                match failure {
                    Some(failure) => failure.into(),
                    None => forwarder.forward(request, destination).await,
                }
            }
        };
        http::serve(client, self.tasks.clone(), handle).await;
    }
}

async fn peek_greeting(client: &mut BufReader<impl Stream>, timeout: Duration) -> Greeting {
    let Ok(Ok(bytes)) = tokio::time::timeout(timeout, client.fill_buf()).await else {
        return Greeting::Silence;
    };

    match bytes {
        [] => Greeting::Silence,
        [TLS_HANDSHAKE, ..] => Greeting::Tls,
        _ if bytes.starts_with(b"SSH-") => Greeting::Ssh,
        _ => Greeting::Other,
    }
}
