//! A run's request and inputs, on disk until its record has them.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use agentd_core::admission::back_off;
use agentd_core::lifecycle::Phase;
use agentd_core::names::{InputName, SessionId};
use agentd_core::summary::Summary;
use agentd_core::units::Timestamp;
use agentd_host::{blocking, file};
use agentd_protocol::api::Input;
use anyhow::{Context, Result};

use super::ledger::Entry;
use super::records::Records;
use super::state_dir::{SessionDir, StateDir};
use crate::clock::now;

pub struct Requests {
    pub state: StateDir,
    pub records: Arc<Records>,
}

impl Requests {
    /// Returns the entry to put into the ledger.
    pub async fn stage(
        &self,
        summary: Summary,
        inputs: Vec<Input>,
        not_before: Option<Timestamp>,
    ) -> Result<Entry> {
        let folder = self.state.session(summary.session_id);
        let sessions = self.state.sessions();
        let entry = Entry { phase: Phase::Queued, summary, not_before, publication: None };
        let staged = blocking(move || write(&folder, &entry, &inputs, &sessions).map(|()| entry));
        staged.await.context("cannot write to the state folder")
    }

    /// The next attempt after `failed`.
    pub async fn stage_retry(&self, failed: &Summary, id: SessionId) -> Result<Entry> {
        let not_before = now().plus(back_off(failed.attempt));
        let inputs = self.inputs_of(failed).await?;
        self.stage(failed.retry(id, now()), inputs, Some(not_before)).await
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
    fs::create_dir_all(&folder.0)?;
    fs::write(folder.request(), serde_json::to_vec(entry)?)?;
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
