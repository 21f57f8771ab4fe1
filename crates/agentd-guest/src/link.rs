//! Init's end of one connection from the daemon. Nothing here blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use agentd_core::report::{Pace, Progress, Report};
use agentd_protocol::frame::Frame;
use agentd_protocol::link::{FromInit, ToInit};
use bytes::{Buf, BytesMut};
use nix::poll::{PollFd, PollFlags};

use crate::backlog::Backlog;

const BATCH_BYTES: usize = 128 << 10;

pub struct Link {
    socket: UnixStream,
    inbox: BytesMut,
    outbox: BytesMut,
    /// The position of the next output to send, once the daemon has said where it stands.
    cursor: Option<u64>,
    reported: bool,
    /// Whether the daemon has shown that it knows [`FromInit::Progress`].
    reports_progress: bool,
    sent_pace: Option<Pace>,
}

impl Link {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            inbox: BytesMut::new(),
            outbox: BytesMut::new(),
            cursor: None,
            reported: false,
            reports_progress: false,
            sent_pace: None,
        })
    }

    pub fn interest(&self) -> PollFd<'_> {
        let writing = if self.outbox.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        PollFd::new(self.socket.as_fd(), PollFlags::POLLIN | writing)
    }

    pub fn send(&mut self, message: FromInit) {
        Frame::Message(message).encode(&mut self.outbox);
    }

    pub fn report_progress(&mut self) {
        self.reports_progress = true;
    }

    /// Only a change of pace is sent.
    pub fn send_progress(&mut self, progress: Progress) {
        if self.reports_progress && self.sent_pace.replace(progress.pace) != Some(progress.pace) {
            self.send(FromInit::Progress(progress));
        }
    }

    pub fn resume_at(&mut self, position: u64) {
        self.cursor.get_or_insert(position);
    }

    /// The next message that has arrived. An error means that the daemon is gone.
    pub fn receive(&mut self) -> io::Result<Option<ToInit>> {
        let mut buffer = [0; 8192];
        loop {
            if let Some(Frame::Message(message)) =
                Frame::decode(&mut self.inbox).map_err(io::Error::other)?
            {
                return Ok(Some(message));
            }
            match self.socket.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(length) => self.inbox.extend_from_slice(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    /// Sends as much as the socket takes. The report goes after the last of the output.
    pub fn flush(&mut self, backlog: &Backlog, report: Option<&Report>) -> io::Result<()> {
        loop {
            self.refill(backlog, report);
            if self.outbox.is_empty() {
                return Ok(());
            }
            match self.socket.write(&self.outbox) {
                Ok(length) => self.outbox.advance(length),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    fn refill(&mut self, backlog: &Backlog, report: Option<&Report>) {
        while let Some(cursor) = self.cursor
            && self.outbox.len() < BATCH_BYTES
        {
            let Some(chunk) = backlog.next_from(cursor) else {
                if let Some(report) = report
                    && !self.reported
                {
                    self.send(FromInit::Ended(report.clone()));
                    self.reported = true;
                }
                return;
            };

            self.cursor = Some(chunk.end());
            Frame::<FromInit>::Output(chunk).encode(&mut self.outbox);
        }
    }
}
