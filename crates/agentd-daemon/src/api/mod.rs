//! The HTTP API, and the socket that serves it to the daemon's own user.

pub mod contents;
mod feed;
pub mod operator;
pub mod overview;
mod replies;
mod requests;
pub mod sessions;
pub mod stream;
mod table;

use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixListener;

use replies::Accepted;
pub use replies::ApiError;
use requests::{Body, Query};
pub use requests::{Caller, Shared, read_body};
pub use table::{Describe, Table, json_of};

/// For a request's head, and again for its body.
const READ_DEADLINE: Duration = Duration::from_secs(10);

/// After a failure to accept. Descriptors have run out, most likely, and deadlines will free some.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn serve(listener: UnixListener, routes: Router) {
    let own_uid = nix::unistd::geteuid().as_raw();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        // The socket's mode says the same, but someone may have changed it.
        let Some(uid) =
            stream.peer_cred().ok().map(|peer| peer.uid()).filter(|uid| [own_uid, 0].contains(uid))
        else {
            tracing::warn!(event = "api.stranger_refused", "another user connected to the socket");
            continue;
        };
        tokio::spawn(serve_connection(stream, routes.clone(), Caller { uid, is_remote: false }));
    }
}

pub async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    caller: Caller,
) {
    let service = TowerToHyperService::new(tower_layer::Layer::layer(&Extension(caller), routes));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_DEADLINE).max_buf_size(256 << 10);
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
    crate::memory::note_work();
}
