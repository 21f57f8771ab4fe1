//! The daemon's end of the link to init.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use agentd_core::secret::NamedSecret;
use agentd_protocol::frame::Frame;
use agentd_protocol::link::{FromInit, HANDOVER_SOCKET, SOCKET, ToInit, VERSION};
use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::store::state_dir::SessionDir;

pub struct Link {
    stream: UnixStream,
    inbox: BytesMut,
    outbox: BytesMut,
}

/// The values that init was started with, or `None` if it has no job yet.
type Greeting = Option<Vec<NamedSecret>>;

impl Link {
    /// Waits for a new init to listen, then moves its socket out of the container's sight. The
    /// session, which starts later, can neither reach the socket nor put its own in its place.
    pub async fn establish(folder: &SessionDir) -> io::Result<Self> {
        let mut pause = Duration::from_millis(1);
        loop {
            match Self::connect_in(&folder.link()).await {
                Err(error) if is_nobody_there(&error) => tokio::time::sleep(pause).await,
                connected => {
                    let (link, _) = connected?;
                    let hide = |name| fs::rename(folder.link().join(name), folder.0.join(name));
                    return hide(SOCKET).and_then(|()| hide(HANDOVER_SOCKET)).map(|()| link);
                }
            }
            pause = pause.mul_f32(1.1).min(Duration::from_millis(50));
        }
    }

    pub async fn reconnect(folder: &SessionDir) -> io::Result<(Self, Greeting)> {
        Self::connect_in(&folder.0).await
    }

    async fn connect_in(folder: &Path) -> io::Result<(Self, Greeting)> {
        let stream = agentd_host::file::connect_in(folder, SOCKET)?;
        stream.set_nonblocking(true)?;
        let stream = UnixStream::from_std(stream)?;
        let mut link = Self { stream, inbox: BytesMut::new(), outbox: BytesMut::new() };
        match link.receive().await? {
            Frame::Message(FromInit::Hello { version: VERSION, credentials }) => {
                Ok((link, credentials))
            }
            _ => {
                Err(io::Error::new(ErrorKind::InvalidData, "another version of agentd started it"))
            }
        }
    }

    /// Init's process id on the host, unless the daemon is in a namespace that hides it.
    pub fn pid(&self) -> Option<u32> {
        let pid = self.stream.peer_cred().ok()?.pid()?;
        (pid > 0).then_some(pid as u32)
    }

    /// Queues a message. The next `receive` sends it.
    pub fn send(&mut self, message: ToInit) {
        Frame::Message(message).encode(&mut self.outbox);
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all_buf(&mut self.outbox).await
    }

    /// A frame that has already arrived.
    pub fn take(&mut self) -> io::Result<Option<Frame<FromInit>>> {
        Frame::decode(&mut self.inbox)
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }

    /// Dropping this loses nothing in either direction.
    pub async fn receive(&mut self) -> io::Result<Frame<FromInit>> {
        self.flush().await?;
        loop {
            if let Some(frame) = self.take()? {
                return Ok(frame);
            }
            self.inbox.reserve(32 << 10);
            if self.stream.read_buf(&mut self.inbox).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Lets init exit, and waits for that: removing a live container takes five times as long.
    pub async fn release(mut self) {
        self.send(ToInit::Release);
        let closed = async { while self.receive().await.is_ok() {} };
        let _ = tokio::time::timeout(Duration::from_secs(2), closed).await;
    }
}

pub fn is_nobody_there(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}
