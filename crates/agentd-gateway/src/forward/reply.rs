//! What comes back from a brokered host: masked, and metered, as it streams.

use std::io;
use std::time::Duration;

use agentd_core::mask::Masker;
use bytes::Bytes;
use futures_util::stream::poll_fn;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use hyper::{Response, StatusCode, header};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::placeholder::mask_headers;
use crate::body::{self, Body};
use crate::budget::MeteredCall;
use crate::failure::error_response;

/// A server that is silent for this long must not keep one of the session's calls waiting for ever.
pub const SILENCE_LIMIT: Duration = Duration::from_mins(30);

const BUFFERED_FRAMES: usize = 2;

/// Masks the head of a reply, and puts a pump between its body and the client, if there is a body.
pub fn intercept(
    response: &mut Response<Body>,
    call: Option<MeteredCall>,
    masker: &Masker,
) -> Option<BodyPump> {
    // The status line's own text could echo the value too.
    response.extensions_mut().clear();
    let call = match call {
        Some(call) if response.status().is_success() => Some(call.accepted()),
        _ => None,
    };

    let encoded = std::mem::take(response.body_mut());
    let source = match body::decoded(response.headers_mut(), encoded) {
        Ok(source) => source,
        Err(error) => {
            *response = error_response(StatusCode::BAD_GATEWAY, &error.to_string());
            if let Some(mut call) = call {
                call.finish();
            }
            return None;
        }
    };

    mask_headers(response.headers_mut(), masker);
    if call.is_some() {
        // The client then learns of the end only after the call has been counted.
        response.headers_mut().remove(header::CONTENT_LENGTH);
    } else if source.is_end_stream() {
        return None;
    }

    let (client, mut frames) = mpsc::channel(BUFFERED_FRAMES);
    let frames = poll_fn(move |context| frames.poll_recv(context));
    *response.body_mut() = StreamBody::new(frames).boxed_unsync();
    Some(BodyPump { call, source, client, masker: masker.clone() })
}

pub struct BodyPump {
    call: Option<MeteredCall>,
    source: Body,
    client: mpsc::Sender<io::Result<Frame<Bytes>>>,
    masker: Masker,
}

impl BodyPump {
    pub async fn run(self) {
        let Self { mut source, client, mut call, masker } = self;
        let mut masked = masker.wire_stream();
        let mut trailers = None;

        loop {
            let must_finish = call.as_ref().is_some_and(MeteredCall::must_finish);
            let next = tokio::select! {
                next = next_frame(&mut source) => next,
                () = client.closed(), if !must_finish => return,
            };
            let frame = match next {
                Ok(Some(frame)) => frame,
                Ok(None) => break,
                Err(error) => {
                    // The call is charged before the client can make another.
                    if let Some(call) = call {
                        call.break_off(&error);
                    }
                    let _ = client.send(Err(error)).await;
                    return;
                }
            };

            match frame.into_data() {
                Ok(bytes) => {
                    let bytes = masked.push(&bytes);
                    if let Some(call) = &mut call {
                        call.read(&bytes);
                    }
                    let _ = client.send(Ok(Frame::data(bytes.into()))).await;
                }
                Err(other) => trailers = other.into_trailers().ok(),
            }
        }

        let rest = masked.finish();
        if let Some(mut call) = call {
            call.read(&rest);
            call.finish();
        }
        let _ = client.send(Ok(Frame::data(rest.into()))).await;

        if let Some(mut trailers) = trailers {
            mask_headers(&mut trailers, &masker);
            let _ = client.send(Ok(Frame::trailers(trailers))).await;
        }
    }
}

async fn next_frame(body: &mut Body) -> io::Result<Option<Frame<Bytes>>> {
    timeout(SILENCE_LIMIT, body.frame()).await?.transpose()
}
