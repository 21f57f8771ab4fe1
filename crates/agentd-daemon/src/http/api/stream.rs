//! A session's feed, in each of its three forms.

use std::time::Duration;

use agentd_audit::Part;
use agentd_core::output::{Chunk, Stream};
use agentd_protocol::api::{FeedQuery, News};
use agentd_protocol::frame::Frame;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::TryStreamExt;
use serde_json::json;

use super::contents::check_intact;
use super::feed::{self, Feeds};
use crate::http::replies::{ApiError, Frames, ServerEvents, Streamed, Text};
use crate::http::requests::{Named, Query};
use crate::store::ledger::Entry;

/// The dashboard takes ten seconds of silence for a dead connection.
const HEARTBEAT: Duration = Duration::from_secs(4);

async fn open(
    feeds: Feeds,
    Entry { summary, .. }: Entry,
    query: FeedQuery,
) -> Result<impl futures_util::Stream<Item = anyhow::Result<Frame<News>>>, ApiError> {
    if query.from.is_some() {
        check_intact(&feeds.records, &summary, Part::Output).await?;
    }
    Ok(feed::open(feeds, summary.session_id, query).await?)
}

pub async fn frames(
    State(feeds): State<Feeds>,
    Named(entry): Named,
    Query(query): Query<FeedQuery>,
) -> Result<Streamed<Frames>, ApiError> {
    let frames = open(feeds, entry, query).await?;
    Ok(Body::from_stream(frames.map_ok(|frame| frame.to_bytes())).into())
}

pub async fn text(
    State(feeds): State<Feeds>,
    Named(entry): Named,
    Query(query): Query<FeedQuery>,
) -> Result<Streamed<Text>, ApiError> {
    let query = FeedQuery { from: query.from.or(Some(0)), ..query };
    let frames = open(feeds, entry, query).await?;
    let text = frames
        .map_ok(|frame| if let Frame::Output(chunk) = frame { chunk.bytes } else { Bytes::new() });
    Ok(Body::from_stream(text).into())
}

/// An event's id is the position after it, so a client that comes back misses and repeats nothing.
pub async fn events(
    State(feeds): State<Feeds>,
    Named(entry): Named,
    Query(query): Query<FeedQuery>,
    headers: HeaderMap,
) -> Result<Streamed<ServerEvents>, ApiError> {
    let last_seen = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let query = FeedQuery { from: last_seen.or(query.from).or(Some(0)), follow: true, ..query };
    let mut decoder = Decoder::default();
    let events = open(feeds, entry, query).await?.map_ok(move |frame| {
        let event = |name, data: serde_json::Value| Event::default().event(name).data(data.to_string());
        match frame {
            Frame::Output(chunk) => {
                let (start, text, end) = decoder.take(&chunk);
                let data = json!({ "position": start, "end": end, "is_stderr": chunk.stream == Stream::Stderr, "text": text });
                event("output", data).id(end.to_string())
            }
            Frame::Message(News::Progress(text)) => event("progress", json!(text)),
            Frame::Message(News::SealFailed(text)) => event("seal_failed", json!(text)),
            Frame::Message(News::Session(session)) => event("sealed", json!(session)),
        }
    });
    let events = Sse::new(events).keep_alive(KeepAlive::new().interval(HEARTBEAT));
    Ok(events.into_response().into_body().into())
}

/// Holds back a character that a chunk ends in the middle of.
#[derive(Default)]
struct Decoder(Vec<u8>);

impl Decoder {
    /// The text, between its two positions.
    fn take(&mut self, chunk: &Chunk) -> (u64, String, u64) {
        let start = chunk.position - self.0.len() as u64;
        let mut bytes = [&self.0[..], &chunk.bytes].concat();
        let broken = bytes.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        self.0 = bytes.split_off(bytes.len() - broken);
        (start, String::from_utf8_lossy(&bytes).into(), chunk.end() - broken as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_whole_and_its_positions_join_however_it_is_cut() {
        let text = "aé€😀b";
        for size in 1..=text.len() {
            let (mut decoder, mut joined) = (Decoder::default(), String::new());
            for (index, bytes) in text.as_bytes().chunks(size).enumerate() {
                let chunk = Chunk {
                    stream: Stream::Stdout,
                    position: (index * size) as u64,
                    bytes: bytes.to_vec().into(),
                };
                let (start, piece, end) = decoder.take(&chunk);
                assert_eq!(
                    [start, end],
                    [joined.len(), joined.len() + piece.len()].map(|at| at as u64)
                );
                joined += &piece;
            }
            assert_eq!(joined, text);
        }
    }
}
