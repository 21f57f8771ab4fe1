//! A session's output.

use bytes::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout = 1,
    Stderr = 2,
}

/// A piece of a session's output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub stream: Stream,
    /// How many bytes of either stream came before it.
    pub position: u64,
    pub bytes: Bytes,
}

impl Chunk {
    pub fn end(&self) -> u64 {
        self.position.saturating_add(self.bytes.len() as u64)
    }

    /// The part at or after `position`, if there is one.
    pub fn from(&self, position: u64) -> Option<Self> {
        let position = position.max(self.position);
        if position >= self.end() {
            return None;
        }

        let skipped = (position - self.position) as usize;
        Some(Self { stream: self.stream, position, bytes: self.bytes.slice(skipped..) })
    }
}
