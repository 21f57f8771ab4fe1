//! A run's request and inputs, on disk until its record has them.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use agentd_core::names::{InputName, SessionId};
use agentd_core::summary::Summary;
use agentd_host::{blocking, file};
use agentd_protocol::api::Input;
use anyhow::{Context, Result};
use rayon::prelude::*;
use tokio::sync::Mutex;

use super::ledger::Entry;
use super::records::Records;
use super::state_dir::{SessionDir, StateDir};

pub struct Requests {
    pub state: StateDir,
    pub records: Arc<Records>,
    /// Whoever adds, releases or stops a session holds this from reading the task to changing it.
    /// So a task has one next session, and the queue keeps the ledger's order.
    pub turn: Arc<Mutex<()>>,
}

/// A queued session that is not in the ledger yet, or has changed.
pub struct Request {
    pub entry: Entry,
    /// Those that are not on disk yet.
    pub inputs: Vec<Input>,
}

impl From<Entry> for Request {
    fn from(entry: Entry) -> Self {
        Self { entry, inputs: Vec::new() }
    }
}

impl Requests {
    /// Returns the entries to put into the ledger.
    pub async fn stage(&self, requests: Vec<Request>) -> Result<Vec<Entry>> {
        let state = self.state.clone();
        let write_one = move |Request { entry, inputs }| {
            write(&state.session(entry.summary.session_id), &entry, &inputs, &state.sessions())?;
            Ok(entry)
        };
        let write_all = move || requests.into_par_iter().map(write_one).collect::<Result<_>>();
        blocking(write_all).await.context("cannot write to the state folder")
    }

    /// For the next daemon, should this one be killed first. A full disk must not prevent a stop.
    pub fn note_stop(&self, id: SessionId, uid: u32) {
        let _ = fs::write(self.state.session(id).stop_request(), uid.to_string());
    }

    pub fn stopped_by(&self, id: SessionId) -> Option<u32> {
        fs::read_to_string(self.state.session(id).stop_request()).ok()?.parse().ok()
    }

    pub fn unstage(&self, id: SessionId) -> io::Result<()> {
        self.state.discard(&self.state.session(id).0)
    }

    pub async fn inputs_of(&self, earlier: &Summary) -> Result<Vec<Input>> {
        let folder = self.records.of(earlier).input();
        let names = earlier.inputs.clone();
        let read = move |name: InputName| {
            Ok(Input { content: fs::read(folder.join(name.as_str()))?, name })
        };
        let inputs = blocking(move || names.into_iter().map(read).collect::<io::Result<_>>());
        inputs.await.context("cannot read the earlier session's inputs")
    }
}

/// Only inputs are synced, because the ledger holds all else.
fn write(folder: &SessionDir, entry: &Entry, inputs: &[Input], sessions: &Path) -> Result<()> {
    let json = serde_json::to_vec(entry)?;
    // A new folder has no request to lose, and is discarded if the daemon is killed here.
    if fs::create_dir(&folder.0).is_ok() {
        fs::write(folder.request(), json)?;
    } else {
        fs::create_dir_all(&folder.0)?;
        file::replace(&folder.request(), &json)?;
    }
    if inputs.is_empty() {
        return Ok(());
    }

    fs::create_dir_all(folder.inputs())?;
    for input in inputs {
        let path = folder.inputs().join(input.name.as_str());
        fs::write(&path, &input.content)?;
        file::sync(&path)?;
    }
    for parent in [&folder.inputs(), &folder.0, sessions] {
        file::sync(parent)?;
    }
    Ok(())
}
