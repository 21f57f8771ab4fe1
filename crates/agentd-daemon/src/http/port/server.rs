//! Accepts the port's connections.

use std::sync::Arc;

use agentd_host::net::persistently;
use axum::Extension;
use axum::http::HeaderValue;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::sync::Semaphore;

use super::listener::Port;
use super::{access, assets};
use crate::http::connection::serve_connection;
use crate::http::requests::Caller;
use crate::http::routes;
use crate::http::state::Api;

/// Further ones wait, so that strangers cannot take the descriptors that sessions need.
const MOST_CONNECTIONS: usize = 512;

/// How long a client may leave a reply unread before it loses its place.
const STALL_MILLISECONDS: u32 = 60_000;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn serve(port: Arc<Port>, api: Api) {
    let routes = routes::for_token_holders()
        .layer(from_fn_with_state(Arc::clone(&api.metrics), access::require_token))
        .merge(assets::routes())
        .layer(from_fn_with_state(Arc::clone(&port), access::require_own_name))
        .merge(routes::for_forges())
        .layer(Extension(Arc::clone(&port)))
        .layer(map_response(with_headers))
        .with_state(api);
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let caller = Caller { uid: nix::unistd::geteuid().as_raw(), is_remote: true };
    while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
        let (stream, _) = persistently(|| port.listener.accept()).await;
        let _ = stream.set_nodelay(true);
        let _ = setsockopt(&stream, sockopt::TcpUserTimeout, &STALL_MILLISECONDS);

        let serving = serve_connection(stream, routes.clone(), caller);
        // A stream that the old token opened ends with it.
        let replaced = port.token.replaced();
        tokio::spawn(async move {
            tokio::select! { () = serving => {}, () = replaced => {} }
            drop(permit);
        });
    }
}

async fn with_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
