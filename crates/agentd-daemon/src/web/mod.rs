//! The TCP port: the dashboard's files and the webhooks for anyone, and the API for the token.

mod access;
mod assets;
mod gitea;
mod hooks;

use std::net::SocketAddr;
use std::sync::Arc;

use access::Token;
use agentd_config::DaemonConfig;
use agentd_core::web::Site;
use anyhow::{Context, Result};
use axum::Router;
use axum::http::HeaderValue;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::Daemon;
use super::api::{self, Caller};
use crate::store::state_dir::StateDir;
pub use hooks::deliver;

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

pub struct Web {
    pub site: Site,
    pub token: Token,
    listener: TcpListener,
    hooks: hooks::Limits,
    label_memory: gitea::LabelMemory,
}

impl Web {
    pub async fn open(
        address: SocketAddr,
        config: &DaemonConfig,
        state: &StateDir,
    ) -> Result<Self> {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen at {address}; choose another listen"))?;
        Ok(Self {
            site: Site {
                listens_at: listener.local_addr()?,
                public_url: config.public_url.clone(),
            },
            token: Token::open(state.web_token()).context("cannot keep the dashboard's token")?,
            hooks: hooks::Limits::default(),
            label_memory: gitea::LabelMemory::at(state.root().join("labelled")),
            listener,
        })
    }
}

pub async fn serve(
    daemon: Arc<Daemon>,
    web: Arc<Web>,
    for_token_holders: Router<Arc<Daemon>>,
    for_forges: Router<Arc<Daemon>>,
) {
    let routes = for_token_holders
        .layer(from_fn_with_state(Arc::clone(&daemon), access::require_token))
        .merge(assets::routes())
        .layer(from_fn_with_state(Arc::clone(&web), access::require_own_name))
        .merge(for_forges)
        .layer(axum::Extension(Arc::clone(&web)))
        .layer(map_response(with_headers))
        .with_state(daemon);
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let caller = Caller { uid: nix::unistd::geteuid().as_raw(), is_remote: true };
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((stream, _)) = web.listener.accept().await else {
            tokio::time::sleep(api::ACCEPT_PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let _ = setsockopt(&stream, sockopt::TcpUserTimeout, &STALL_MILLISECONDS);
        let (serving, replaced) =
            (api::serve_connection(stream, routes.clone(), caller), web.token.replaced());
        // A stream that the old token opened ends with it.
        tokio::spawn(async move {
            tokio::select! { () = serving => {}, () = replaced => {} }
            drop(place);
        });
    }
}

async fn with_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn header<'a>(headers: &'a axum::http::HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default())
}
