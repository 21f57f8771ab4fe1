//! The daemon's end of the link to init, over any stream.

use std::io::{self, ErrorKind};

use agentd_core::secret::NamedSecret;
use agentd_host::net::Duplex;
use agentd_protocol::frame::{Frame, FrameError};
use agentd_protocol::link::{FromInit, ToInit, negotiate};
use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::error::Error;

const READ_BYTES: usize = 32 << 10;

pub struct Link {
    /// The version that both ends speak.
    pub version: u32,
    /// The values that init was started with, or `None` if it has not been started.
    pub credentials: Option<Vec<NamedSecret>>,
    stream: Box<dyn Duplex>,
    inbox: BytesMut,
    outbox: BytesMut,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// A new link may work.
    #[error("the link to init broke")]
    Broken(#[from] io::Error),
    #[error(transparent)]
    Garbled(#[from] FrameError),
    #[error("another version of agentd started it")]
    Incompatible,
}

impl Link {
    /// Reads init's greeting.
    pub async fn open(stream: Box<dyn Duplex>) -> Result<Self, LinkError> {
        let (inbox, outbox) = Default::default();
        let mut link = Self { version: 0, credentials: None, stream, inbox, outbox };
        let Frame::Message(FromInit::Hello { version, credentials }) = link.receive().await? else {
            return Err(LinkError::Incompatible);
        };
        link.version = negotiate(version).ok_or(LinkError::Incompatible)?;
        link.credentials = credentials;
        Ok(link)
    }

    /// Queues a message. The next `receive` sends it.
    pub fn send(&mut self, message: ToInit) {
        Frame::Message(message).encode(&mut self.outbox);
    }

    pub async fn flush(&mut self) -> Result<(), LinkError> {
        Ok(self.stream.write_all_buf(&mut self.outbox).await?)
    }

    /// A frame that has already arrived.
    pub fn take(&mut self) -> Result<Option<Frame<FromInit>>, LinkError> {
        Ok(Frame::decode(&mut self.inbox)?)
    }

    /// Dropping this loses nothing in either direction.
    pub async fn receive(&mut self) -> Result<Frame<FromInit>, LinkError> {
        self.flush().await?;
        loop {
            if let Some(frame) = self.take()? {
                return Ok(frame);
            }
            self.inbox.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.inbox).await? == 0 {
                return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
            }
        }
    }
}

impl From<LinkError> for Error {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Broken(_) => Self::Transient(error.into()),
            LinkError::Garbled(_) | LinkError::Incompatible => Self::Fatal(error.into()),
        }
    }
}
