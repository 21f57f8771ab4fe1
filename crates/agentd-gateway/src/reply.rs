//! Bodies, and the gateway's own answers.

use std::io;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::dial::Failure;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn answer(status: StatusCode, text: &str) -> Response<Body> {
    let mut response =
        Response::new(Full::from(format!("{text}\n")).map_err(io::Error::other).boxed_unsync());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    if status.is_client_error() {
        // Without this, Anthropic's and OpenAI's clients try again for minutes.
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}

impl From<Failure> for Response<Body> {
    fn from(failure: Failure) -> Self {
        let status = if matches!(failure, Failure::Refused(_)) {
            StatusCode::FORBIDDEN
        } else {
            StatusCode::BAD_GATEWAY
        };
        let mut response = answer(status, &failure.to_string());
        // Of a failed CONNECT, many tools show only the status line.
        if let Ok(reason) = ReasonPhrase::try_from(format!(
            "{} ({failure})",
            status.canonical_reason().unwrap_or_default()
        )) {
            response.extensions_mut().insert(reason);
        }
        response
    }
}

/// The body without its compression, which would hide both usage and secrets.
pub fn decoded(headers: &mut HeaderMap, body: Body) -> Result<Body, String> {
    let encodings = headers
        .get_all(header::CONTENT_ENCODING)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_lowercase());
    let encoding = encodings
        .filter(|name| !["", "identity"].contains(&name.as_str()))
        .collect::<Vec<_>>()
        .join(", ");
    if encoding.is_empty() || hyper::body::Body::is_end_stream(&body) {
        return Ok(body);
    }
    headers.remove(header::CONTENT_ENCODING);
    headers.remove(header::CONTENT_LENGTH);
    let source = StreamReader::new(body.into_data_stream());
    let plain: Box<dyn AsyncRead + Send + Unpin> = match encoding.as_str() {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(source);
            decoder.multiple_members(true);
            Box::new(decoder)
        }
        "zstd" => {
            let mut decoder = ZstdDecoder::new(source);
            decoder.multiple_members(true);
            Box::new(decoder)
        }
        "deflate" => Box::new(ZlibDecoder::new(source)),
        "br" => Box::new(BrotliDecoder::new(source)),
        _ => {
            return Err("agentd cannot read this Content-Encoding; it knows gzip, deflate, br \
                        and zstd"
                .into());
        }
    };
    Ok(StreamBody::new(ReaderStream::with_capacity(plain, 32 << 10).map_ok(Frame::data))
        .boxed_unsync())
}
