//! Reading stored output by position, at the reader's own pace.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use agentd_core::output::{Chunk, Stream};

/// Fifteen digits and a line feed.
pub const SWITCH_BYTES: u64 = 16;
const READ_BYTES: u64 = 256 << 10;

#[derive(Clone, Default)]
pub struct OutputView {
    pub(super) extents: Vec<Extent>,
    pub(super) switches: Option<Switches>,
}

/// The output from `start` on is at `offset` in `file`.
#[derive(Clone)]
pub struct Extent {
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub file: Arc<File>,
}

#[derive(Clone)]
pub struct Switches {
    pub file: Arc<File>,
    pub count: u64,
}

pub fn stream_after(switches: u64) -> Stream {
    if switches.is_multiple_of(2) { Stream::Stdout } else { Stream::Stderr }
}

impl Switches {
    pub fn of(file: Arc<File>) -> io::Result<Self> {
        Ok(Self { count: file.metadata()?.len() / SWITCH_BYTES, file })
    }

    /// The stream at `position`, and where it ends.
    fn around(&self, position: u64) -> io::Result<(Stream, u64)> {
        let (mut low, mut high, mut end) = (0, self.count, u64::MAX);
        while low < high {
            let middle = low.midpoint(high);
            let mut digits = [0; SWITCH_BYTES as usize - 1];
            self.file.read_exact_at(&mut digits, middle * SWITCH_BYTES)?;
            match String::from_utf8_lossy(&digits).parse().unwrap_or(0) {
                switch if switch <= position => low = middle + 1,
                switch => (high, end) = (middle, switch),
            }
        }
        Ok((stream_after(low), end))
    }
}

impl OutputView {
    pub fn end(&self) -> u64 {
        self.extents.last().map_or(0, |last| last.start + last.length)
    }

    /// The first output at or after `position`. It starts later if the limit dropped some.
    pub fn read(&self, position: u64) -> io::Result<Option<Chunk>> {
        let Some(extent) = self
            .extents
            .iter()
            .find(|extent| extent.length > 0 && position < extent.start + extent.length)
        else {
            return Ok(None);
        };
        let position = position.max(extent.start);
        let (stream, switch) = self
            .switches
            .as_ref()
            .map_or(Ok((Stream::Stdout, u64::MAX)), |switches| switches.around(position))?;
        let end = switch.min(extent.start + extent.length).min(position + READ_BYTES);
        let mut bytes = vec![0; (end - position) as usize];
        extent.file.read_exact_at(&mut bytes, extent.offset + position - extent.start)?;
        Ok(Some(Chunk { stream, position, bytes: bytes.into() }))
    }
}
