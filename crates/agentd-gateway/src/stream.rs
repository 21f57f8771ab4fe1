//! Byte streams in both directions.

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};

const UPLOAD_BUFFER_BYTES: usize = 16 << 10;
const DOWNLOAD_BUFFER_BYTES: usize = 64 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// Copies both ways until both sides have closed, or one fails.
pub async fn splice(mut client: impl Stream, mut server: impl Stream) {
    let _ = copy_bidirectional_with_sizes(
        &mut client,
        &mut server,
        UPLOAD_BUFFER_BYTES,
        DOWNLOAD_BUFFER_BYTES,
    )
    .await;
}
