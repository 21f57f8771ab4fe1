//! Reads the usage out of a reply as it passes: one JSON object, or server-sent events.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Tokens;
use super::counts::{Counts, Iteration, LongWrites};

/// A larger reply, or a larger event, is not read.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub model: Option<String>,
    /// The reply's own counts. [`Self::bill`] has all that the call used.
    pub tokens: Option<Tokens>,
    pub(super) long_writes: LongWrites,
    pub(super) iterations: Vec<Iteration>,
    /// The stream reported an error, so it owes no usage.
    pub has_failed: bool,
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

    fn count(&mut self, counts: &Counts) {
        self.tokens = counts.tokens(self.tokens.unwrap_or_default()).or(self.tokens);
        self.long_writes = counts.long_writes(self.long_writes);

        let iterations = counts.iterations();
        if !iterations.is_empty() {
            self.iterations = iterations;
        }
    }
}

#[derive(Default)]
pub struct Meter {
    /// Decided by the first visible byte, because servers mislabel both kinds.
    is_json: Option<bool>,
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
        self.is_json == Some(false) && self.reading.events > 0
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.is_json = self.is_json.or_else(|| {
            bytes.iter().find(|byte| byte.is_ascii_graphic()).map(|byte| *byte == b'{')
        });
        match self.is_json {
            None => {}
            Some(true) => append(&mut self.document, bytes),
            Some(false) => bytes
                .split_inclusive(|byte| b"\r\n".contains(byte))
                .for_each(|piece| self.push_piece(piece)),
        }
    }

    /// Call this at the end of the reply.
    pub fn finish(&mut self) {
        self.end_line();
        self.end_document();
    }

    fn push_piece(&mut self, piece: &[u8]) {
        let is_second_half =
            std::mem::replace(&mut self.after_return, piece.ends_with(b"\r")) && piece == b"\n";
        match piece {
            _ if is_second_half => {}
            [text @ .., b'\r' | b'\n'] => {
                append(&mut self.line, text);
                self.end_line();
            }
            text => append(&mut self.line, text),
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        match line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii_start() {
            [] => self.end_document(),
            line => append(&mut self.document, line.strip_prefix(b"data:").unwrap_or_default()),
        }
    }

    fn end_document(&mut self) {
        let (text, reading) = (std::mem::take(&mut self.document), &mut self.reading);
        reading.events += u64::from(!text.is_empty());
        reading.is_done |= text.trim_ascii() == b"[DONE]";
        let Ok(Document { kind, mut model, mut usage, error, response }) =
            serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))
        else {
            return;
        };
        if let Some(Inner::Reply { model: inner_model, usage: inner_usage }) = response {
            (model, usage) = (model.or(inner_model), usage.or(inner_usage));
        }
        let kind = kind.unwrap_or_default();
        reading.has_failed |=
            error.is_some() || ["error", "response.failed"].contains(&kind.as_str());
        reading.is_done |=
            ["message_stop", "response.completed", "response.incomplete", "response.failed"]
                .contains(&kind.as_str());
        reading.model =
            model.filter(|model| (1..=200).contains(&model.len())).or(reading.model.take());
        if let Some(counts) = usage {
            reading.count(&counts);
        }
    }
}

fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.extend_from_slice(&bytes[..bytes.len().min(MAX_DOCUMENT_BYTES - buffer.len())]);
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
        reply.chunks(size).for_each(|piece| meter.push(piece));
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
                assert_eq!(
                    (reading.tokens, reading.model.as_deref(), reading.has_failed),
                    (Some(expected), Some("m"), false),
                    "{reply}"
                );
                assert_eq!(reading.is_done, reply.contains("data:"));
            }
        }
    }

    #[test]
    fn an_empty_usage_is_none_and_an_error_event_excuses_it() {
        assert_eq!(read(br#"{"usage":{}}"#, 9).tokens, None);
        assert!(read(b"data: {\"type\":\"error\",\"message\":\"overloaded\"}\n\n", 9).has_failed);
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
