//! The bounds on what a session can make a save do.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};

pub const TIME_LIMIT: Duration = Duration::from_secs(300);

/// A clone with more is not walked to its end.
pub const MAX_ENTRIES: usize = 2_000_000;

const MAX_DEPTH: usize = 100;
const MAX_PATH_BYTES: usize = 2000;

pub fn is_too_deep(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let depth = bytes.iter().filter(|byte| **byte == b'/').count();
    bytes.len() > MAX_PATH_BYTES || depth >= MAX_DEPTH
}

pub async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(TIME_LIMIT, work).await;
    result.unwrap_or_else(|_| Err(anyhow!("it took more than {} s", TIME_LIMIT.as_secs())))
}
