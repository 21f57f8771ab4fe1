//! A session's output.

use std::collections::VecDeque;

use bytes::Bytes;

const TAIL_BYTES: usize = 16 << 10;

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

/// The end of some output.
#[derive(Default)]
pub struct Tail {
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.is_cut |= self.bytes.len() + bytes.len() > TAIL_BYTES;
        self.bytes.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.bytes.drain(..self.bytes.len().saturating_sub(TAIL_BYTES));
    }

    /// It begins with an ellipsis if anything came before it.
    pub fn text(&self) -> String {
        let bytes = Vec::from(self.bytes.clone());
        let text = String::from_utf8_lossy(&bytes);
        if !self.is_cut && text.len() <= TAIL_BYTES {
            return text.into();
        }

        // The cut may have split a character, and each invalid byte has grown to three.
        let text = text.trim_start_matches(char::REPLACEMENT_CHARACTER);
        let excess = (text.len() + '…'.len_utf8()).saturating_sub(TAIL_BYTES);
        format!("…{}", &text[text.ceil_char_boundary(excess)..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tail_of(output: &[u8], piece_bytes: usize) -> String {
        let mut tail = Tail::default();
        output.chunks(piece_bytes).for_each(|piece| tail.push(piece));
        tail.text()
    }

    #[test]
    fn a_short_output_is_its_own_tail() {
        assert_eq!(tail_of("één\n".as_bytes(), 1), "één\n");
        assert_eq!(tail_of(b"a\xffb", 1), "a\u{fffd}b");
    }

    #[test]
    fn a_long_output_is_cut_between_characters() {
        let output = "€".repeat(TAIL_BYTES) + "ok";
        for piece_bytes in [1000, output.len()] {
            let tail = tail_of(output.as_bytes(), piece_bytes);

            assert!(output.ends_with(tail.strip_prefix('…').unwrap()));
            assert!((TAIL_BYTES - 3..=TAIL_BYTES).contains(&tail.len()));
        }
    }

    #[test]
    fn binary_output_stays_within_the_limit() {
        let tail = tail_of(&b"a\xff".repeat(TAIL_BYTES / 2), 100);
        assert!(tail.starts_with('…') && tail.len() <= TAIL_BYTES);
    }
}
