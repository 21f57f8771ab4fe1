//! The framing of the two byte streams that carry output: init's link, and a client's feed.
//!
//! A frame is a kind byte, a big-endian `u32` length, and that many bytes. Kind 0 is a JSON
//! message. Kinds 1 (stdout) and 2 (stderr) are a big-endian `u64` position, then raw output.

use agentd_core::output::{Chunk, Stream};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER_BYTES: usize = 5;
const MAX_FRAME_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<Message> {
    Message(Message),
    Output(Chunk),
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a frame has the unknown kind {0}, or an impossible length")]
    Malformed(u8),
    #[error("a message is not one that this version knows")]
    UnknownMessage,
}

impl<Message: Serialize> Frame<Message> {
    pub fn encode(&self, buffer: &mut BytesMut) {
        match self {
            Self::Message(message) => {
                let json = serde_json::to_vec(message).expect("messages are plain data");
                buffer.put_u8(0);
                buffer.put_u32(json.len() as u32);
                buffer.put_slice(&json);
            }
            Self::Output(chunk) => {
                buffer.put_u8(chunk.stream as u8);
                buffer.put_u32(8 + chunk.bytes.len() as u32);
                buffer.put_u64(chunk.position);
                buffer.put_slice(&chunk.bytes);
            }
        }
    }

    pub fn to_bytes(&self) -> Bytes {
        let mut buffer = BytesMut::new();
        self.encode(&mut buffer);
        buffer.freeze()
    }
}

impl<Message: DeserializeOwned> Frame<Message> {
    /// Takes one frame from the front of `buffer`, if all of it has arrived.
    pub fn decode(buffer: &mut BytesMut) -> Result<Option<Self>, FrameError> {
        let Some(mut header) = buffer.get(..HEADER_BYTES) else {
            return Ok(None);
        };
        let (kind, length) = (header.get_u8(), header.get_u32() as usize);
        let stream = match (kind, length) {
            (0, ..=MAX_FRAME_BYTES) => None,
            (1, 8..=MAX_FRAME_BYTES) => Some(Stream::Stdout),
            (2, 8..=MAX_FRAME_BYTES) => Some(Stream::Stderr),
            _ => return Err(FrameError::Malformed(kind)),
        };
        if buffer.len() < HEADER_BYTES + length {
            return Ok(None);
        }
        buffer.advance(HEADER_BYTES);
        let mut bytes = buffer.split_to(length).freeze();
        Ok(Some(match stream {
            Some(stream) => Self::Output(Chunk { stream, position: bytes.get_u64(), bytes }),
            // serde's own error would quote the message, which may hold a credential.
            None => {
                Self::Message(serde_json::from_slice(&bytes).or(Err(FrameError::UnknownMessage))?)
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frames() -> impl Strategy<Value = Frame<String>> {
        let output =
            (any::<u64>(), any::<Vec<u8>>(), any::<bool>()).prop_map(|(position, bytes, out)| {
                let stream = if out { Stream::Stdout } else { Stream::Stderr };
                Frame::Output(Chunk { stream, position, bytes: bytes.into() })
            });
        prop_oneof![any::<String>().prop_map(Frame::Message), output]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn frames_survive_any_splitting(sent in prop::collection::vec(frames(), 0..8), size in 1usize..40) {
            let wire: Vec<u8> = sent.iter().flat_map(Frame::to_bytes).collect();
            let (mut buffer, mut received) = (BytesMut::new(), Vec::new());
            for piece in wire.chunks(size) {
                buffer.extend_from_slice(piece);
                while let Some(frame) = Frame::decode(&mut buffer).unwrap() {
                    received.push(frame);
                }
            }
            prop_assert_eq!(received, sent);
        }
    }

    #[test]
    fn impossible_headers_are_refused_before_their_body_arrives() {
        for header in [[0, 255, 0, 0, 0], [1, 0, 0, 0, 7], [9, 0, 0, 0, 0]] {
            assert!(Frame::<String>::decode(&mut BytesMut::from(&header[..])).is_err());
        }
    }
}
