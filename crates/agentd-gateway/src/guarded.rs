//! What comes back from a brokered host: masked, and metered, as it streams.

use std::io;
use std::time::Duration;

use agentd_core::mask::{MaskedStream, Masker};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Frame;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::broker::mask_headers;
use crate::budget::Tab;
use crate::entrance::splice;
use crate::reply::Body;

pub type BodySender = mpsc::Sender<io::Result<Frame<Bytes>>>;

/// A server that is silent for this long must not keep one of the session's calls waiting for ever.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(30 * 60);

pub async fn pass_on(mut body: Body, sender: BodySender, mut tab: Option<Tab>, masker: &Masker) {
    let (mut masked, mut trailers) = (masker.wire_stream(), None);
    loop {
        let must_finish = tab.as_ref().is_some_and(Tab::must_finish);
        let frame = tokio::select! {
            frame = timeout(SILENCE_LIMIT, body.frame()) => frame.unwrap_or_else(|silence| Some(Err(silence.into()))),
            () = sender.closed(), if !must_finish => return,
        };
        match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(bytes))) => {
                let bytes = masked.push(&bytes);
                tab.iter_mut().for_each(|tab| tab.read(&bytes));
                let _ = sender.send(Ok(Frame::data(bytes.into()))).await;
            }
            Some(Ok(Err(other))) => trailers = other.into_trailers().ok(),
            Some(Err(error)) => {
                drop(tab);
                return drop(sender.send(Err(error)).await);
            }
            None => break,
        }
    }
    let rest = masked.finish();
    if let Some(mut tab) = tab {
        tab.read(&rest);
        tab.finish();
    }
    let _ = sender.send(Ok(Frame::data(rest.into()))).await;
    if let Some(mut trailers) = trailers {
        mask_headers(&mut trailers, masker);
        let _ = sender.send(Ok(Frame::trailers(trailers))).await;
    }
}

/// A server's WebSocket frames are plain bytes, and masking keeps their lengths.
pub async fn carry_upgraded(client: OnUpgrade, server: OnUpgrade, masked: Option<MaskedStream>) {
    let Ok((client, server)) = tokio::try_join!(client, server) else { return };
    let (client, server) = (TokioIo::new(client), TokioIo::new(server));
    let Some(mut masked) = masked else { return splice(client, server).await };
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), tokio::io::split(server));
    let up = async {
        tokio::io::copy(&mut from_client, &mut to_server).await.and(to_server.shutdown().await)
    };
    let down = async {
        let mut buffer = vec![0; 16 << 10];
        while let length @ 1.. = from_server.read(&mut buffer).await? {
            to_client.write_all(&masked.push(&buffer[..length])).await?;
            to_client.flush().await?;
        }
        to_client.write_all(&masked.finish()).await.and(to_client.shutdown().await)
    };
    let _ = tokio::try_join!(up, down);
}
