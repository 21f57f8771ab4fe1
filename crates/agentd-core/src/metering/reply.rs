//! Reads the usage out of a reply as it passes: one JSON object, or server-sent events.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::counts::{Counts, Iteration, LongWrites};
use super::usage::Tokens;

/// A larger reply, or a larger event, is not read.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// `response.failed` repeats the instructions and the tools.
const MAX_FAILURE_BYTES: usize = 1 << 20;
const MAX_MODEL_BYTES: usize = 200;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

const FAILURE_EVENTS: [&str; 2] = ["error", "response.failed"];
const LAST_EVENTS: [&str; 4] =
    ["message_stop", "response.completed", "response.incomplete", "response.failed"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub model: Option<String>,
    /// The reply's own counts. A `Bill` has all that the call used.
    pub tokens: Option<Tokens>,
    pub(super) long_writes: LongWrites,
    pub(super) iterations: Vec<Iteration>,
    /// The first event that reported an error. The stream then owes no usage.
    pub failure: Option<Value>,
    /// The stream's last event has come.
    pub is_done: bool,
    pub events: u64,
}

impl Reading {
    /// For a reply that was cut off before its usage came. A token is about four bytes of a
    /// request, and an event carries at least one.
    pub fn estimate(&self, request_bytes: usize) -> Tokens {
        let known = self
            .tokens
            .unwrap_or(Tokens { input_tokens: request_bytes as u64 / 4, ..Tokens::default() });
        Tokens { output_tokens: known.output_tokens.max(self.events), ..known }
    }

    fn update(&mut self, document: Document, text: &[u8]) {
        let Document { kind, mut model, mut usage, error, response } = document;
        if let Some(Inner::Reply { model: inner_model, usage: inner_usage }) = response {
            model = model.or(inner_model);
            usage = usage.or(inner_usage);
        }

        let kind = kind.as_deref().unwrap_or_default();
        if self.failure.is_none() && (error.is_some() || FAILURE_EVENTS.contains(&kind)) {
            let fits = text.len() <= MAX_FAILURE_BYTES;
            let event = if fits { serde_json::from_slice(text).ok() } else { None };
            self.failure = Some(event.unwrap_or_default());
        }
        self.is_done |= LAST_EVENTS.contains(&kind);

        if let Some(model) = model
            && (1..=MAX_MODEL_BYTES).contains(&model.len())
        {
            self.model = Some(model);
        }
        if let Some(counts) = usage {
            self.count(&counts);
        }
    }

    fn count(&mut self, counts: &Counts) {
        self.tokens = counts.tokens(self.tokens.unwrap_or_default()).or(self.tokens);
        self.long_writes = counts.long_writes(self.long_writes);

        let iterations = counts.iterations();
        if !iterations.is_empty() {
            self.iterations = iterations;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Events,
}

#[derive(Default)]
pub struct Meter {
    /// Decided by the first visible byte, because servers mislabel both kinds.
    format: Option<Format>,
    line: Vec<u8>,
    after_return: bool,
    document: Vec<u8>,
    reading: Reading,
}

/// What the three APIs' replies and events have in common.
#[derive(Deserialize)]
struct Document {
    #[serde(rename = "type")]
    kind: Option<String>,
    model: Option<String>,
    usage: Option<Box<Counts>>,
    error: Option<IgnoredAny>,
    /// Anthropic's `message_start` and the events of Responses wrap the reply.
    #[serde(alias = "message")]
    response: Option<Inner>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Inner {
    Reply { model: Option<String>, usage: Option<Box<Counts>> },
    Other(IgnoredAny),
}

impl Meter {
    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    pub fn is_stream(&self) -> bool {
        self.format == Some(Format::Events) && self.reading.events > 0
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.format.is_none() {
            self.format = match bytes.iter().find(|byte| byte.is_ascii_graphic()) {
                Some(b'{') => Some(Format::Json),
                Some(_) => Some(Format::Events),
                None => None,
            };
        }

        match self.format {
            None => {}
            Some(Format::Json) => append(&mut self.document, bytes),
            Some(Format::Events) => {
                for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
                    self.push_piece(piece);
                }
            }
        }
    }

    /// Call this at the end of the reply.
    pub fn finish(&mut self) {
        self.end_line();
        self.end_document();
    }

    fn push_piece(&mut self, piece: &[u8]) {
        let completes_crlf = self.after_return && piece == b"\n";
        self.after_return = piece.ends_with(b"\r");
        if completes_crlf {
            return;
        }

        match piece {
            [text @ .., b'\r' | b'\n'] => {
                append(&mut self.line, text);
                self.end_line();
            }
            text => append(&mut self.line, text),
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        match without_byte_order_mark(&line).trim_ascii_start() {
            [] => self.end_document(),
            line => append(&mut self.document, line.strip_prefix(b"data:").unwrap_or_default()),
        }
    }

    fn end_document(&mut self) {
        let text = std::mem::take(&mut self.document);
        if !text.is_empty() {
            self.reading.events += 1;
        }
        if text.trim_ascii() == b"[DONE]" {
            self.reading.is_done = true;
        }

        let text = without_byte_order_mark(&text);
        if let Ok(document) = serde_json::from_slice(text) {
            self.reading.update(document, text);
        }
    }
}

fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// Drops what would make `buffer` too large.
fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    let room = MAX_DOCUMENT_BYTES - buffer.len();
    buffer.extend_from_slice(&bytes[..bytes.len().min(room)]);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each reports 10 input, 7 output and 5 cached tokens of the model `m`.
    const REPLIES: [&str; 6] = [
        r#" {"type":"message","model":"m","content":[{"text":"\"usage\":{}"}],"usage":{"input_tokens":10,"output_tokens":7,"cache_read_input_tokens":5}}"#,
        "event: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"model\":\"m\",\"usage\":{\"input_tokens\":10,\"output_tokens\":1,\"cache_read_input_tokens\":5}}}\n\n\
         : ping\n\ndata: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":3}}\n\n\
         data: {\"type\":\"message_delta\",\ndata: \"usage\":{\"input_tokens\":null,\"output_tokens\":7}}\n\ndata: {\"type\":\"message_stop\"}\n\n",
        r#"{"model":"m","error":null,"usage":{"prompt_tokens":15,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":5}}}"#,
        "data: {\"model\":\"m\",\"usage\":null}\n\ndata:{\"model\":\"\",\"usage\":{\"prompt_tokens\":15,\"completion_tokens\":7,\"prompt_tokens_details\":{\"cached_tokens\":5}}}\n\ndata: [DONE]\n\n",
        "{\n\n\"model\":\"m\",\"usage\":{\"input_tokens\":15,\"output_tokens\":7,\"input_tokens_details\":{\"cached_tokens\":5}}}",
        "data: {\"type\":\"response.created\",\"response\":{\"usage\":null}}\n\n\
         data: {\"type\":\"response.completed\",\"response\":{\"model\":\"m\",\"usage\":{\"input_tokens\":15,\"output_tokens\":7,\"input_tokens_details\":{\"cached_tokens\":5}}}}",
    ];

    fn read(reply: &[u8], size: usize) -> Reading {
        let mut meter = Meter::default();
        for piece in reply.chunks(size) {
            meter.push(piece);
        }
        meter.finish();
        meter.reading
    }

    #[test]
    fn every_api_is_read_in_any_pieces_and_with_any_line_ends() {
        let expected = Tokens {
            input_tokens: 10,
            output_tokens: 7,
            cache_read_tokens: 5,
            cache_write_tokens: 0,
        };
        for (reply, line_end) in
            REPLIES.iter().flat_map(|reply| ["\n", "\r\n", "\r"].map(|line_end| (reply, line_end)))
        {
            for size in 1..40 {
                let reading = read(reply.replace('\n', line_end).as_bytes(), size);
                assert_eq!(reading.tokens, Some(expected), "{reply}");
                assert_eq!(reading.model.as_deref(), Some("m"), "{reply}");
                assert_eq!(reading.failure, None, "{reply}");
                assert_eq!(reading.is_done, reply.contains("data:"));
            }
        }
    }

    #[test]
    fn an_empty_usage_is_none_and_an_error_event_excuses_it() {
        assert_eq!(read(br#"{"usage":{}}"#, 9).tokens, None);
        let failed = read(b"data: {\"type\":\"error\",\"message\":\"overloaded\"}\n\n", 9);
        assert_eq!(failed.failure.unwrap()["message"], "overloaded");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_reply_reads_the_same_in_any_pieces(which in 0usize..6, edits: [(u8, u8); 2], size in 1usize..30) {
            let mut reply = REPLIES[which].as_bytes().to_vec();
            for (at, byte) in edits {
                reply.insert(usize::from(at).min(reply.len()).max(2), byte);
            }
            prop_assert_eq!(read(&reply, size), read(&reply, usize::MAX));
        }
    }
}
