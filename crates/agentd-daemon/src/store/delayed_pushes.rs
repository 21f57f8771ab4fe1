//! A file for each push that waits for its remote, so that a rebuilt ledger still has it.

use std::fs;

use agentd_core::names::SessionId;
use agentd_core::publish::Publication;
use agentd_host::file;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::state_dir::StateDir;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    publication: Publication,
}

/// Keeps the push if it waits, and else forgets it.
pub fn note(state: &StateDir, id: SessionId, publication: &Publication) -> Result<()> {
    let path = state.delayed_pushes().join(format!("{id}.json"));
    if publication.delay.is_none() {
        return Ok(file::optional(fs::remove_file(path)).map(drop)?);
    }
    let stored = Stored { version: VERSION, publication: publication.clone() };
    Ok(file::replace(&path, &serde_json::to_vec(&stored)?)?)
}

/// One that cannot be read needs `agentd publish`, like any other push that was due.
pub fn all(state: &StateDir) -> Result<Vec<(SessionId, Publication)>> {
    let mut pushes = Vec::new();
    for file in fs::read_dir(state.delayed_pushes())? {
        let path = file?.path();
        let id = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
        if let (Some(id), Ok(Stored { version: VERSION, publication })) =
            (id, serde_json::from_slice(&fs::read(&path)?))
        {
            pushes.push((id, publication));
        }
    }
    Ok(pushes)
}
