//! One client's connection.

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_layer::Layer;

use super::requests::{Caller, READ_DEADLINE};

const MAX_HEAD_BYTES: usize = 256 << 10;

pub async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    caller: Caller,
) {
    let service = TowerToHyperService::new(Extension(caller).layer(routes));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_DEADLINE).max_buf_size(MAX_HEAD_BYTES);
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
    crate::memory::note_work();
}
