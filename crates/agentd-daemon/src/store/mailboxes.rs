//! Messages to a task that no session of it has been given yet.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use agentd_core::talk::Message;
use agentd_core::task::TaskId;
use agentd_host::file;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    messages: Vec<Message>,
}

/// A file for each task that has any.
pub struct Mailboxes {
    folder: PathBuf,
    turn: Mutex<()>,
}

impl Mailboxes {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, turn: Mutex::default() }
    }

    /// Leaves out those that are there already.
    pub fn add(&self, task: TaskId, new: Vec<Message>) -> Result<()> {
        let _turn = self.turn.lock().unwrap();
        let mut messages = self.read(task)?;
        for message in new {
            if messages.iter().all(|known| known.id != message.id) {
                messages.push(message);
            }
        }

        let json = serde_json::to_vec(&Stored { version: VERSION, messages })?;
        fs::create_dir_all(&self.folder)?;
        file::replace_durably(&self.path(task), 0o600, &json).context("cannot store the message")
    }

    /// Hands each message over, and forgets them once all have been taken.
    pub fn deliver(&self, task: TaskId, take: impl FnMut(Message) -> Result<()>) -> Result<()> {
        let _turn = self.turn.lock().unwrap();
        let messages = self.read(task)?;
        if messages.is_empty() {
            return Ok(());
        }
        messages.into_iter().try_for_each(take)?;
        Ok(fs::remove_file(self.path(task))?)
    }

    pub fn forget(&self, task: TaskId) -> std::io::Result<()> {
        file::optional(fs::remove_file(self.path(task))).map(drop)
    }

    pub fn read(&self, task: TaskId) -> Result<Vec<Message>> {
        let path = self.path(task);
        let Some(json) = file::optional(fs::read(&path))? else { return Ok(Vec::new()) };
        let unreadable =
            || format!("{} cannot be read; upgrade agentd, or delete it", path.display());

        let stored: Stored = serde_json::from_slice(&json).with_context(unreadable)?;
        ensure!(stored.version == VERSION, unreadable());
        Ok(stored.messages)
    }

    fn path(&self, task: TaskId) -> PathBuf {
        self.folder.join(format!("{task}.json"))
    }
}
