//! Stores output as it arrives.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use agentd_core::output::Chunk;
use agentd_core::summary::OutputSize;
use agentd_host::file::optional;

use super::layout::{LOG, OVERFLOW, STREAMS, SWITCH_BYTES, half_of, omission_note, stream_after};
use super::view::{Extent, OutputView, Switches};
use crate::record::Record;

/// Past this many changes of stream, the rest is stored under the last one.
const MAX_SWITCHES: u64 = 1 << 21;

pub struct OutputLog {
    record: Record,
    /// The size of the head, of the tail, and of each overflow file.
    half: u64,
    view: OutputView,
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
        let mut switches = None;
        if streams.exists() {
            switches = Some(Switches::of(open_for_writing(&streams)?)?);
        }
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
                let room = (self.half - last.length) as usize;
                let fitting = &rest.bytes[..rest.bytes.len().min(room)];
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
        let line = format!("{:015}\n", chunk.position);
        switches.file.write_all_at(line.as_bytes(), count * SWITCH_BYTES)?;
        switches.count += 1;
        Ok(())
    }

    fn start_overflow_file(&mut self) -> io::Result<()> {
        let folder = self.record.own(OVERFLOW);
        fs::create_dir_all(&folder)?;

        let start = self.position();
        let file = open_for_writing(&folder.join(start.to_string()))?;
        self.view.extents.push(Extent { start, length: 0, offset: 0, file });

        // The head and the last two overflow files are kept.
        while self.view.extents.len() > 3 {
            let oldest = self.view.extents.remove(1);
            fs::remove_file(folder.join(oldest.start.to_string()))?;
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
