//! Accepts a session's connections, and learns each one's target.

use std::net::SocketAddrV4;
use std::sync::Arc;

use agentd_core::network::{PROXY_ADDRESS, Target};
use agentd_host::net::Connection;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::sync::Semaphore;

use super::dns::Resolver;
use super::host_masker::HostMasker;
use super::http;
use super::router::{Route, Router};
use crate::body::Body;
use crate::failure::{Failure, error_response};
use crate::forward::{ConnectionPermit, Destination, Forwarder};
use crate::stream::Stream;
use crate::task_group::TaskGroup;

/// Further connections wait in the listeners' backlogs.
const MAX_CONNECTIONS: usize = 512;

pub struct Listener {
    pub resolver: Arc<Resolver>,
    pub host_masker: HostMasker,
    pub router: Router,
    pub forwarder: Arc<Forwarder>,
    pub tasks: TaskGroup,
}

impl Listener {
    pub async fn serve(self: Arc<Self>, mut connections: BoxStream<'static, Connection>) {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));

        while let Some(Connection { destination, stream }) = connections.next().await {
            let Ok(permit) = permits.clone().acquire_owned().await else { return };
            let permit = Arc::new(permit);

            if destination == PROXY_ADDRESS {
                self.tasks.spawn(self.clone().serve_proxy(stream, permit));
            } else {
                self.tasks.spawn(self.clone().serve_relay(stream, destination, permit));
            }
        }
    }

    /// The client takes this for the server itself, so only the address says what it wants.
    async fn serve_relay(
        self: Arc<Self>,
        client: impl Stream,
        local: SocketAddrV4,
        permit: ConnectionPermit,
    ) {
        let Some(target) = self.resolver.target_at(local) else { return };
        let target = self.host_masker.target(target);

        let route = self.router.route(&target).await;
        self.router.carry(client, target, route, permit).await;
    }

    async fn serve_proxy(self: Arc<Self>, client: impl Stream, permit: ConnectionPermit) {
        let tasks = self.tasks.clone();
        let handle = move |request| self.clone().handle_proxy_request(request, permit.clone());
        http::serve(client, tasks, handle).await;
    }

    async fn handle_proxy_request(
        self: Arc<Self>,
        request: Request<Incoming>,
        permit: ConnectionPermit,
    ) -> Response<Body> {
        let Some(target) = target_of(request.uri()) else {
            return error_response(
                StatusCode::BAD_REQUEST,
                "agentd's proxy takes CONNECT, or a whole http or https URL",
            );
        };
        let target = self.host_masker.target(target);

        if request.method() == Method::CONNECT {
            return self.handle_connect(request, target, permit).await;
        }
        let is_secure = request.uri().scheme_str() != Some("http");
        self.forwarder.forward(request, Destination { target, is_secure, permit }).await
    }

    async fn handle_connect(
        self: Arc<Self>,
        request: Request<Incoming>,
        target: Target,
        permit: ConnectionPermit,
    ) -> Response<Body> {
        // Agents retry a refused CONNECT for minutes and never show its text. Inside TLS they do,
        // if the certificate has the name that they asked for.
        let can_refuse_inside =
            target.port == 443 && target.host.address().is_none() && !target.host.is_masked();
        let route = match self.router.route(&target).await {
            Route::Failed(failure @ Failure::Unreachable(_)) => return failure.into(),
            Route::Failed(failure) if !can_refuse_inside => return failure.into(),
            route => route,
        };

        let upgrade = hyper::upgrade::on(request);
        let listener = self.clone();
        self.tasks.spawn(async move {
            if let Ok(client) = upgrade.await {
                listener.router.carry(TokioIo::new(client), target, route, permit).await;
            }
        });
        Response::new(Body::default())
    }
}

fn target_of(uri: &Uri) -> Option<Target> {
    let usual_port = match uri.scheme_str() {
        None | Some("https") => 443,
        Some("http") => 80,
        Some(_) => return None,
    };

    let without_user = uri.authority()?.as_str().rsplit('@').next()?;
    Target::parse(without_user, usual_port).ok()
}
