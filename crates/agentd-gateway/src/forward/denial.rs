//! Reads the error with which a server has answered a model call.

use std::io;
use std::time::Duration;

use agentd_core::outage::Denial;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::Response;
use hyper::body::Frame;
use tokio::time::{Instant, timeout_at};

use crate::body::{self, Body};
use crate::budget::{Witness, now};
use crate::failure::forbid_retry;

/// The client gets the reply's head only after this much of its body, or this time.
const MAX_BYTES: usize = 64 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// The client still gets all of the body.
pub async fn inspect(response: &mut Response<Body>, witness: &Witness) {
    let encoded = std::mem::take(response.body_mut());
    let mut text = String::new();
    // If this fails, so does the next attempt to decode it, which tells the client.
    if let Ok(decoded) = body::decoded(response.headers_mut(), encoded) {
        (text, *response.body_mut()) = peek(decoded).await;
    }

    let headers = response.headers();
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let denial = Denial::of_reply(response.status().as_u16(), header, &text, now());
    if denial.as_ref().is_some_and(|denial| denial.kind.is_lasting()) {
        forbid_retry(response.headers_mut());
    }
    witness.failed(denial);
}

/// The start of `body`, and the whole of it.
async fn peek(body: Body) -> (String, Body) {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut rest = body.into_data_stream().fuse();
    let mut start = Vec::new();
    let mut failure: Option<io::Error> = None;

    while start.len() < MAX_BYTES && failure.is_none() {
        match timeout_at(deadline, rest.next()).await {
            Ok(Some(Ok(bytes))) => start.extend_from_slice(&bytes),
            Ok(Some(Err(error))) => failure = Some(error),
            Ok(None) | Err(_) => break,
        }
    }

    let text = String::from_utf8_lossy(&start).into_owned();
    let read = [Ok(Bytes::from(start))].into_iter().chain(failure.map(Err));
    let whole = stream::iter(read).chain(rest).map_ok(Frame::data);
    (text, StreamBody::new(whole).boxed_unsync())
}
