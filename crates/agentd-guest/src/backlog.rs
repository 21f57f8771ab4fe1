//! Output that the daemon has not yet acknowledged.

use std::collections::VecDeque;

use agentd_core::output::{Chunk, Stream};

/// What a chunk costs beyond its bytes.
const OVERHEAD: u64 = 96;

#[derive(Default)]
pub struct Backlog {
    chunks: VecDeque<Chunk>,
    end: u64,
}

impl Backlog {
    pub fn push(&mut self, stream: Stream, mut bytes: Vec<u8>) {
        if !bytes.is_empty() {
            bytes.shrink_to_fit();
            let chunk = Chunk { stream, position: self.end, bytes: bytes.into() };
            self.end = chunk.end();
            self.chunks.push_back(chunk);
        }
    }

    pub fn acknowledge(&mut self, position: u64) {
        let done = self.chunks.partition_point(|chunk| chunk.end() <= position);
        self.chunks.drain(..done);
    }

    /// The first output at or after `position`.
    pub fn next_from(&self, position: u64) -> Option<Chunk> {
        let index = self.chunks.partition_point(|chunk| chunk.end() <= position);
        self.chunks.get(index)?.from(position)
    }

    pub fn memory(&self) -> u64 {
        let bytes = self.chunks.front().map_or(0, |first| self.end - first.position);
        bytes + self.chunks.len() as u64 * OVERHEAD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_daemon_resumes_in_the_middle_of_a_chunk() {
        let mut backlog = Backlog::default();
        backlog.push(Stream::Stdout, b"one".into());
        backlog.push(Stream::Stderr, b"two".into());

        backlog.acknowledge(4);
        let rest = Chunk { stream: Stream::Stderr, position: 4, bytes: "wo".into() };
        assert_eq!(backlog.next_from(4), Some(rest));

        backlog.acknowledge(6);
        assert_eq!(backlog.next_from(6), None);
        assert_eq!(backlog.memory(), 0);
    }
}
