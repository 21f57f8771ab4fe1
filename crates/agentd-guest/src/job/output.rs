//! One of the session's two output pipes.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;

use agentd_core::mask::{MaskedStream, Masker};
use agentd_core::output::Stream;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};

use crate::backlog::Backlog;

pub struct Output {
    stream: Stream,
    reader: PipeReader,
    /// Kept open, so that every step writes into the same pipe.
    pub writer: PipeWriter,
    masked: MaskedStream,
}

impl Output {
    pub fn new(stream: Stream, masker: &Masker) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { stream, reader, writer, masked: masker.stream() })
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(self.reader.as_fd(), PollFlags::POLLIN)
    }

    /// Reads once, and says whether there was anything.
    pub fn read_into(&mut self, backlog: &mut Backlog) -> bool {
        let mut buffer = [0; 64 << 10];
        let length = self.reader.read(&mut buffer).unwrap_or(0);
        if length > 0 {
            backlog.push(self.stream, self.masked.push(&buffer[..length]));
        }
        length > 0
    }

    /// Takes the rest, once no process is left to write more.
    pub fn drain_into(&mut self, backlog: &mut Backlog) {
        while self.read_into(backlog) {}
        backlog.push(self.stream, self.masked.finish());
    }
}
