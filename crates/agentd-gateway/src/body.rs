//! The bodies of requests and replies.

use std::io;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::{HeaderMap, header};
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

const DECODED_CHUNK_BYTES: usize = 32 << 10;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

#[derive(Debug, thiserror::Error)]
#[error("agentd cannot read this Content-Encoding; it knows gzip, deflate, br and zstd")]
pub struct UnknownEncoding;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(io::Error::other).boxed_unsync()
}

pub fn streamed(incoming: Incoming) -> Body {
    incoming.map_err(io::Error::other).boxed_unsync()
}

/// The body without its compression, which would hide both usage and secrets.
pub fn decoded(headers: &mut HeaderMap, body: Body) -> Result<Body, UnknownEncoding> {
    let encoding = content_encoding(headers);
    if encoding.is_empty() || body.is_end_stream() {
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
        _ => return Err(UnknownEncoding),
    };

    let frames = ReaderStream::with_capacity(plain, DECODED_CHUNK_BYTES).map_ok(Frame::data);
    Ok(StreamBody::new(frames).boxed_unsync())
}

/// Empty if the body is not encoded.
fn content_encoding(headers: &HeaderMap) -> String {
    let encodings: Vec<String> = headers
        .get_all(header::CONTENT_ENCODING)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_lowercase())
        .filter(|name| !name.is_empty() && name != "identity")
        .collect();
    encodings.join(", ")
}
