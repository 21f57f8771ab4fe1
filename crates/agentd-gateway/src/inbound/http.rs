//! Serves either version of HTTP on a client's connection.

use std::convert::Infallible;

use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;

use crate::body::Body;
use crate::stream::Stream;
use crate::task_group::TaskGroup;

const MAX_STREAMS: u32 = 64;

pub async fn serve<Reply>(
    client: impl Stream,
    tasks: TaskGroup,
    handle: impl Fn(Request<Incoming>) -> Reply + Send + 'static,
) where
    Reply: Future<Output = Response<Body>> + Send + 'static,
{
    let service = service_fn(move |request| {
        let reply = handle(request);
        async { Ok::<_, Infallible>(reply.await) }
    });

    let mut server = auto::Builder::new(tasks);
    server.http2().max_concurrent_streams(MAX_STREAMS);
    // An agent may think for long between two requests.
    server.http1().timer(TokioTimer::new()).header_read_timeout(None);
    let _ = server.serve_connection_with_upgrades(TokioIo::new(client), service).await;
}
