//! `output.log`: both streams as plain text, with the head and the tail kept past the limit.
//!
//! The first half of the limit goes straight into `output.log`. Later output goes into
//! `overflow/POSITION` files, of which the last two are kept, and the seal appends their end.
//! `output.streams` lists each position at which the output changed between stdout and stderr.
//!
//! The files alone say how much has been stored, so a new daemon continues where the last was
//! killed.

#[cfg(test)]
mod tests;
mod view;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use agentd_core::output::Chunk;
use agentd_core::summary::OutputSize;
use agentd_host::file::optional;

use crate::record::Record;
pub use view::OutputView;
use view::{Extent, SWITCH_BYTES, Switches, stream_after};

const LOG: &str = "output.log";
const STREAMS: &str = "output.streams";
pub const OVERFLOW: &str = "overflow";

/// Past this many changes of stream, the rest is stored under the last one.
const MAX_SWITCHES: u64 = 1 << 21;

pub struct OutputLog {
    record: Record,
    /// The size of the head, of the tail, and of each overflow file.
    half: u64,
    view: OutputView,
}

fn half_of(limit: u64) -> u64 {
    limit.div_ceil(2)
}

fn open_for_writing(path: &Path) -> io::Result<Arc<File>> {
    File::options().read(true).write(true).create(true).truncate(false).open(path).map(Arc::new)
}

impl OutputLog {
    pub fn open(record: &Record, limit: u64) -> io::Result<Self> {
        let half = half_of(limit);
        let extent = |start, path: &Path| {
            let file = open_for_writing(path)?;
            io::Result::Ok(Extent {
                start,
                length: file.metadata()?.len().min(half),
                offset: 0,
                file,
            })
        };
        let mut extents = vec![extent(0, &record.own(LOG))?];
        for entry in optional(fs::read_dir(record.own(OVERFLOW)))?.into_iter().flatten() {
            let entry = entry?;
            if let Some(start) = entry.file_name().to_str().and_then(|name| name.parse().ok()) {
                extents.push(extent(start, &entry.path())?);
            }
        }
        extents.sort_by_key(|extent| extent.start);
        let streams = record.own(STREAMS);
        let switches =
            streams.exists().then(|| Switches::of(open_for_writing(&streams)?)).transpose()?;
        Ok(Self { record: record.clone(), half, view: OutputView { extents, switches } })
    }

    /// How much output has been stored.
    pub fn position(&self) -> u64 {
        self.view.end()
    }

    /// A reader of what has been stored so far. It stays valid after the seal.
    pub fn view(&self) -> OutputView {
        self.view.clone()
    }

    /// Stores the part of `chunk` that is new. After an error, it can be called again.
    pub fn append(&mut self, chunk: &Chunk) -> io::Result<()> {
        // After a loss of the files, the count goes on from here rather than stalling.
        let chunk = Chunk { position: chunk.position.min(self.position()), ..chunk.clone() };
        while let Some(rest) = chunk.from(self.position()) {
            self.note_stream(&rest)?;
            if self.view.extents.last().is_some_and(|last| last.length == self.half) {
                self.start_overflow_file()?;
            }
            if let Some(last) = self.view.extents.last_mut() {
                let fitting =
                    &rest.bytes[..rest.bytes.len().min((self.half - last.length) as usize)];
                last.file.write_all_at(fitting, last.length)?;
                last.length += fitting.len() as u64;
            }
        }
        Ok(())
    }

    fn note_stream(&mut self, chunk: &Chunk) -> io::Result<()> {
        let count = self.view.switches.as_ref().map_or(0, |switches| switches.count);
        if stream_after(count) == chunk.stream || count >= MAX_SWITCHES {
            return Ok(());
        }
        let switches = match &mut self.view.switches {
            Some(switches) => switches,
            none => none.insert(Switches::of(open_for_writing(&self.record.own(STREAMS))?)?),
        };
        switches
            .file
            .write_all_at(format!("{:015}\n", chunk.position).as_bytes(), count * SWITCH_BYTES)?;
        switches.count += 1;
        Ok(())
    }

    fn start_overflow_file(&mut self) -> io::Result<()> {
        let (folder, start) = (self.record.own(OVERFLOW), self.position());
        fs::create_dir_all(&folder)?;
        let file = open_for_writing(&folder.join(start.to_string()))?;
        self.view.extents.push(Extent { start, length: 0, offset: 0, file });
        while self.view.extents.len() > 3 {
            fs::remove_file(folder.join(self.view.extents.remove(1).start.to_string()))?;
        }
        Ok(())
    }

    /// Moves the tail into `output.log`. It can be repeated until the seal removes the overflow.
    pub fn finish(&self) -> io::Result<OutputSize> {
        let bytes = self.position();
        let tail_start = bytes.saturating_sub(self.half).max(self.half);
        let size = OutputSize { bytes, omitted_bytes: tail_start - self.half };
        if bytes > self.half {
            let mut log = File::options().append(true).open(self.record.own(LOG))?;
            log.set_len(self.half)?;
            if size.omitted_bytes > 0 {
                log.write_all(omission_note(size.omitted_bytes).as_bytes())?;
            }
            let mut position = tail_start;
            while let Some(chunk) = self.view.read(position)? {
                log.write_all(&chunk.bytes)?;
                position = chunk.end();
            }
        }
        Ok(size)
    }
}

fn omission_note(bytes: u64) -> String {
    format!("\n[agentd: {bytes} bytes of output are left out here, because of limits.output]\n")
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
        let switches =
            optional(File::open(record.own(STREAMS)))?.map(|file| Switches::of(Arc::new(file)));
        Ok(Self { extents, switches: switches.transpose()? })
    }
}
