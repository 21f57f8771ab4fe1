//! `outages.json`, in the state folder.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_core::outage::{Board, Obstacle, Ongoing};
use agentd_host::{blocking, file};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    ongoing: Vec<Ongoing>,
    proven: Vec<Obstacle>,
}

/// Without the file, the next run finds each outage again. So one that cannot be read is set aside.
pub fn recall(path: &Path) -> Board {
    read(path).unwrap_or_else(|error| {
        let kept = path.with_extension("unreadable");
        let _ = fs::rename(path, &kept);
        tracing::warn!(
            event = "outage.unreadable", cause = format!("{error:#}"), kept = %kept.display(),
            "what was known of outages cannot be read; runs will find them again"
        );
        Board::default()
    })
}

fn read(path: &Path) -> Result<Board> {
    let Some(json) = file::optional(fs::read(path))? else { return Ok(Board::default()) };
    let Stored { version, ongoing, proven } = serde_json::from_slice(&json)?;
    ensure!(version == VERSION, "it has the version {version}, and this agentd reads {VERSION}");
    Ok(Board::new(ongoing, proven))
}

pub fn encode(board: &Board) -> Vec<u8> {
    let stored =
        Stored { version: VERSION, ongoing: board.ongoing.clone(), proven: board.proven.clone() };
    serde_json::to_vec(&stored).expect("its keys are strings")
}

pub async fn write(path: PathBuf, json: Vec<u8>) -> std::io::Result<()> {
    blocking(move || file::replace_durably(&path, 0o600, &json)).await
}
