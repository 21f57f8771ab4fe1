//! Reading stored output by position, at the reader's own pace.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use agentd_core::output::{Chunk, Stream};
use agentd_core::summary::OutputSize;
use agentd_host::file::optional;

use super::layout::{LOG, STREAMS, SWITCH_BYTES, half_of, omission_note, stream_after};
use crate::record::Record;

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

impl Extent {
    fn end(&self) -> u64 {
        self.start + self.length
    }
}

/// `output.streams`: the positions at which the stream changes.
#[derive(Clone)]
pub struct Switches {
    pub file: Arc<File>,
    pub count: u64,
}

impl Switches {
    pub fn of(file: Arc<File>) -> io::Result<Self> {
        Ok(Self { count: file.metadata()?.len() / SWITCH_BYTES, file })
    }

    fn position_of(&self, index: u64) -> io::Result<u64> {
        let mut digits = [0; SWITCH_BYTES as usize - 1];
        self.file.read_exact_at(&mut digits, index * SWITCH_BYTES)?;
        Ok(String::from_utf8_lossy(&digits).parse().unwrap_or(0))
    }

    /// The stream at `position`, and where it ends.
    fn around(&self, position: u64) -> io::Result<(Stream, u64)> {
        // A binary search for the first switch after `position`.
        let mut low = 0;
        let mut high = self.count;
        let mut end = u64::MAX;
        while low < high {
            let middle = low.midpoint(high);
            let switch = self.position_of(middle)?;
            if switch <= position {
                low = middle + 1;
            } else {
                high = middle;
                end = switch;
            }
        }
        Ok((stream_after(low), end))
    }
}

impl OutputView {
    /// The output of a record whose log has been finished.
    pub fn finished(record: &Record, limit: u64, size: OutputSize) -> io::Result<Self> {
        let file = Arc::new(File::open(record.own(LOG))?);
        let whole = Extent { start: 0, length: size.bytes, offset: 0, file };
        let extents = if size.omitted_bytes == 0 {
            vec![whole]
        } else {
            let half = half_of(limit);
            let offset = half + omission_note(size.omitted_bytes).len() as u64;
            vec![
                Extent { length: half, ..whole.clone() },
                Extent { start: size.bytes - half, length: half, offset, ..whole },
            ]
        };

        let switches = match optional(File::open(record.own(STREAMS)))? {
            Some(file) => Some(Switches::of(Arc::new(file))?),
            None => None,
        };
        Ok(Self { extents, switches })
    }

    pub fn end(&self) -> u64 {
        self.extents.last().map_or(0, Extent::end)
    }

    /// The first output at or after `position`. It starts later if the limit dropped some.
    pub fn read(&self, position: u64) -> io::Result<Option<Chunk>> {
        let has_more = |extent: &&Extent| extent.length > 0 && position < extent.end();
        let Some(extent) = self.extents.iter().find(has_more) else {
            return Ok(None);
        };

        let position = position.max(extent.start);
        let (stream, switch) = match &self.switches {
            Some(switches) => switches.around(position)?,
            None => (Stream::Stdout, u64::MAX),
        };

        let end = switch.min(extent.end()).min(position + READ_BYTES);
        let mut bytes = vec![0; (end - position) as usize];
        extent.file.read_exact_at(&mut bytes, extent.offset + position - extent.start)?;
        Ok(Some(Chunk { stream, position, bytes: bytes.into() }))
    }
}
