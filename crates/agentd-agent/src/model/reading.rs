//! Reads a reply: as events, or whole from a server that does not stream.

use std::io;
use std::pin::pin;
use std::time::Duration;

use agentd_core::agent::Api;
use agentd_core::metering::Meter;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::Value;
use sse_stream::SseByteStream;

use super::draft::{Completion, Draft, Stop};
use super::failure::Failure;
use super::json::text;
use super::{chat_reply, messages, responses};

/// For the end of the body after the last event. Reading it keeps the connection for the next call.
const END_TIMEOUT: Duration = Duration::from_secs(1);

const LAST_EVENTS: [&str; 3] = ["message_stop", "response.completed", "response.incomplete"];

struct Reader {
    api: Api,
    draft: Draft,
    /// The server has said that no more will come.
    is_whole: bool,
}

pub async fn read(api: Api, mut response: reqwest::Response) -> Result<Completion, Failure> {
    // The first visible byte tells the two forms apart, because servers mislabel both.
    let mut start = Vec::new();
    while !start.iter().any(u8::is_ascii_graphic)
        && let Some(chunk) = response.chunk().await.map_err(Failure::broken)?
    {
        start.extend(chunk);
    }
    let is_json = start.trim_ascii_start().starts_with(b"{");

    let mut reader = Reader { api, draft: Draft::default(), is_whole: false };
    let mut meter = Meter::default();
    let rest = response.bytes_stream().map_ok(Vec::from);
    let body = stream::iter([Ok(start)]).chain(rest).inspect_ok(|bytes| meter.push(bytes));
    if is_json {
        let body = body.try_concat().await.map_err(Failure::broken)?;
        reader.take_whole(&body)?;
    } else {
        reader.take_events(body).await?;
    }
    meter.finish();

    reader.draft.reply.usage = meter.reading().tokens;
    reader.finish()
}

impl Reader {
    async fn take_events(
        &mut self,
        body: impl Stream<Item = reqwest::Result<Vec<u8>>>,
    ) -> Result<(), Failure> {
        // Some servers leave out the empty line after the last event.
        let body = body.chain(stream::iter([Ok(b"\n\n".to_vec())])).map_ok(io::Cursor::new);
        let mut events = pin!(SseByteStream::new(body));

        // Past the stop, because the usage comes after it.
        while !self.is_whole
            && let Some(event) = events.try_next().await.map_err(Failure::broken)?
        {
            match event.data.as_deref().unwrap_or_default().trim() {
                "[DONE]" => self.is_whole = true,
                data if data.starts_with('{') => self.take(&parsed(data.as_bytes())?),
                // Such as a `ping`.
                _ => {}
            }
        }

        let to_the_end = async { while let Some(Ok(_)) = events.next().await {} };
        let _ = tokio::time::timeout(END_TIMEOUT, to_the_end).await;
        Ok(())
    }

    fn take(&mut self, event: &Value) {
        match self.api {
            Api::Chat => chat_reply::take(&mut self.draft, &event["choices"][0]),
            Api::Responses => responses::take(&mut self.draft, event),
            Api::Messages => messages::take(&mut self.draft, event),
        }
        self.is_whole |= LAST_EVENTS.contains(&text(&event["type"]));
    }

    fn take_whole(&mut self, body: &[u8]) -> Result<(), Failure> {
        let whole = parsed(body)?;
        match self.api {
            Api::Chat => chat_reply::take(&mut self.draft, &whole["choices"][0]),
            Api::Responses => responses::take_whole(&mut self.draft, &whole),
            Api::Messages => messages::take_whole(&mut self.draft, &whole),
        }
        self.is_whole = true;
        Ok(())
    }

    /// Either a stop or a proper end shows that the reply did not break off.
    fn finish(self) -> Result<Completion, Failure> {
        let Draft { mut reply, stop } = self.draft;
        if stop.is_none() && !self.is_whole {
            return Err(Failure::broken(io::Error::other("it ended early")));
        }
        match self.api {
            Api::Chat => chat_reply::finish(&mut reply),
            Api::Messages => messages::finish(&mut reply),
            Api::Responses => {}
        }
        Ok(Completion { reply, stop: stop.unwrap_or(Stop::Done) })
    }
}

fn parsed(json: &[u8]) -> Result<Value, Failure> {
    let event = serde_json::from_slice(json).map_err(Failure::broken)?;
    match Failure::of_event(&event) {
        Some(failure) => Err(failure),
        None => Ok(event),
    }
}
