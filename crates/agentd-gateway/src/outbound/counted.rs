//! A connection that counts its bytes, and enters the journal when it ends.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use agentd_core::network::{NetworkEvent, Target};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

use crate::journal::Journal;

pub struct CountedStream {
    stream: TcpStream,
    target: Target,
    _permit: OwnedSemaphorePermit,
    journal: Arc<Journal>,
    last_sign_of_life: Arc<Mutex<Instant>>,
    bytes_sent: u64,
    bytes_received: u64,
}

impl CountedStream {
    pub fn new(
        stream: TcpStream,
        target: Target,
        permit: OwnedSemaphorePermit,
        journal: Arc<Journal>,
        last_sign_of_life: Arc<Mutex<Instant>>,
    ) -> Self {
        Self {
            stream,
            target,
            _permit: permit,
            journal,
            last_sign_of_life,
            bytes_sent: 0,
            bytes_received: 0,
        }
    }

    fn show_life(&self) {
        *self.last_sign_of_life.lock().unwrap() = Instant::now();
    }
}

impl Drop for CountedStream {
    fn drop(&mut self) {
        self.journal.record(NetworkEvent::Connection {
            target: self.target.clone(),
            allowed: true,
            bytes_sent: self.bytes_sent,
            bytes_received: self.bytes_received,
            reason: None,
        });
    }
}

impl AsyncRead for CountedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;

        self.bytes_received += (buffer.filled().len() - before) as u64;
        self.show_life();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for CountedStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let length = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;

        self.bytes_sent += length as u64;
        self.show_life();
        Poll::Ready(Ok(length))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
