//! Reads a job's log, and keeps its end.

use reqwest::Url;
use reqwest::header::CONTENT_TYPE;

use super::client::Client;
use super::transport::Request;
use crate::error::Result;

const KEPT_BYTES: usize = 64 << 10;
const MAX_LOG_BYTES: usize = 256 << 20;

/// It reads the whole log, because not every store of logs serves a range from the end.
pub async fn log_end(client: &Client, url: Url) -> Result<Option<String>> {
    let request = Request { may_leave: true, ..Request::get(url) };
    let mut response = client.transport.open(&request).await?;

    if !response.status().is_success() {
        // Another origin has not seen the token, so its refusal says nothing about that.
        if response.status().is_client_error() && !client.transport.is_home(response.url()) {
            return Ok(None);
        }
        let reply = client.transport.read(&request, response).await?;
        return client.failures.general(&reply).map_or(Ok(None), Err);
    }

    let kind = response.headers().get(CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        let reply = client.transport.read(&request, response).await?;
        return Err(client.nonsense(&reply, "a web page"));
    }

    let (mut end, mut total) = (Vec::new(), 0);
    while let Some(chunk) = response.chunk().await.map_err(|it| client.transport.broken(it))? {
        total += chunk.len();
        if total > MAX_LOG_BYTES {
            return Ok(None);
        }
        end.extend_from_slice(&chunk);
        end.drain(..end.len().saturating_sub(KEPT_BYTES));
    }

    // What stands for a broken character is longer than that was.
    let text = String::from_utf8_lossy(&end);
    Ok(Some(text[text.ceil_char_boundary(text.len().saturating_sub(KEPT_BYTES))..].to_owned()))
}
