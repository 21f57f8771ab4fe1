//! Carries a connection on after its upgrade.

use std::io;

use agentd_core::mask::{MaskedStream, Masker};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::stream::splice;

const BUFFER_BYTES: usize = 16 << 10;

/// A server's WebSocket frames are plain bytes, and masking keeps their lengths.
pub async fn carry(client: OnUpgrade, server: OnUpgrade, masker: Option<Masker>) {
    let Ok((client, server)) = tokio::try_join!(client, server) else { return };
    let client = TokioIo::new(client);
    let server = TokioIo::new(server);
    let Some(masker) = masker else { return splice(client, server).await };

    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (mut from_server, mut to_server) = tokio::io::split(server);
    let _ = tokio::try_join!(
        copy(&mut from_client, &mut to_server),
        copy_masked(&mut from_server, &mut to_client, masker.wire_stream()),
    );
}

async fn copy(
    reader: &mut (impl AsyncRead + Unpin),
    writer: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let copied = tokio::io::copy(reader, writer).await;
    let closed = writer.shutdown().await;
    copied.and(closed)
}

async fn copy_masked(
    reader: &mut (impl AsyncRead + Unpin),
    writer: &mut (impl AsyncWrite + Unpin),
    mut masked: MaskedStream,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = reader.read(&mut buffer).await?;
        if length == 0 {
            break;
        }
        writer.write_all(&masked.push(&buffer[..length])).await?;
        writer.flush().await?;
    }

    let written = writer.write_all(&masked.finish()).await;
    let closed = writer.shutdown().await;
    written.and(closed)
}
