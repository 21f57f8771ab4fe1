//! The pipes that the session prints into.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;

use agentd_core::mask::{MaskedStream, Masker};
use agentd_core::output::{Stream, Tail};
use agentd_core::report::Step;
use agentd_core::secret::NamedSecret;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};

use crate::backlog::Backlog;

/// Each step has pipes of its own, so that what the command has left running does not print into
/// the tail of `verify`.
pub struct Output {
    masker: Masker,
    /// Oldest first.
    pipes: Vec<Pipe>,
    step: Option<Step>,
    tail: Tail,
}

struct Pipe {
    step: Step,
    stream: Stream,
    reader: PipeReader,
    masked: MaskedStream,
    is_closed: bool,
}

impl Output {
    pub fn new(masker: Masker) -> Self {
        Self { masker, pipes: Vec::new(), step: None, tail: Tail::default() }
    }

    pub fn also_mask(&mut self, mut secrets: Vec<NamedSecret>) {
        secrets.retain(|secret| !self.masker.secrets().contains(secret));
        self.masker = self.masker.with(&secrets);
        for pipe in &mut self.pipes {
            self.masker.take_over(&mut pipe.masked);
        }
    }

    /// Returns the step's stdout and stderr.
    pub fn begin(&mut self, step: Step) -> io::Result<(PipeWriter, PipeWriter)> {
        self.step = Some(step);
        self.tail = Tail::default();
        Ok((self.open(step, Stream::Stdout)?, self.open(step, Stream::Stderr)?))
    }

    fn open(&mut self, step: Step, stream: Stream) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;

        let masked = self.masker.stream();
        self.pipes.push(Pipe { step, stream, reader, masked, is_closed: false });
        Ok(writer)
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.pipes.iter().map(|pipe| PollFd::new(pipe.reader.as_fd(), PollFlags::POLLIN))
    }

    /// The end of what the last step has printed.
    pub fn tail(&self) -> String {
        self.tail.text()
    }

    /// Reads each pipe once, and says whether there was anything.
    pub fn read_into(&mut self, backlog: &mut Backlog) -> bool {
        self.take(backlog, Pipe::read)
    }

    /// Takes the rest, once no process is left to write more.
    pub fn drain_into(&mut self, backlog: &mut Backlog) {
        while self.read_into(backlog) {}
        self.take(backlog, |pipe| Some(pipe.close()));
    }

    fn take(&mut self, backlog: &mut Backlog, read: fn(&mut Pipe) -> Option<Vec<u8>>) -> bool {
        let mut has_taken = false;
        for pipe in &mut self.pipes {
            let Some(bytes) = read(pipe) else { continue };
            if self.step == Some(pipe.step) {
                self.tail.push(&bytes);
            }
            backlog.push(pipe.stream, bytes);
            has_taken = true;
        }

        self.pipes.retain(|pipe| !pipe.is_closed);
        has_taken
    }
}

impl Pipe {
    /// What it returns is masked.
    fn read(&mut self) -> Option<Vec<u8>> {
        let mut buffer = [0; 64 << 10];
        match self.reader.read(&mut buffer).ok()? {
            0 => Some(self.close()),
            length => Some(self.masked.push(&buffer[..length])),
        }
    }

    /// Returns what the masking has held back.
    fn close(&mut self) -> Vec<u8> {
        self.is_closed = true;
        self.masked.finish()
    }
}
