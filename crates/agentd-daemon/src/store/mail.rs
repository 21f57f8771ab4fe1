//! What mail keeps in the state folder. Both files outlast a rebuild of the ledger.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_core::mail::{Cursor, Key};
use agentd_host::{blocking, file};
use anyhow::{Context, Result, anyhow};
use tokio::sync::OnceCell;

use super::state_dir::StateDir;

pub struct MailStore {
    key_path: PathBuf,
    cursor_path: PathBuf,
    /// Most daemons never need it.
    key: OnceCell<Key>,
}

impl MailStore {
    pub fn new(state: &StateDir) -> Self {
        Self {
            key_path: state.root().join("mail-key"),
            cursor_path: state.root().join("inbox.json"),
            key: OnceCell::new(),
        }
    }

    /// It signs the ids of notices.
    pub async fn key(&self) -> Result<&Key> {
        let path = self.key_path.clone();
        let key = self.key.get_or_try_init(|| blocking(move || read_or_make_key(&path))).await;
        key.with_context(|| format!("cannot use {}", self.key_path.display()))
    }

    /// One that cannot be understood is reported, and put aside.
    pub async fn cursor(&self) -> Result<Option<Cursor>> {
        let path = &self.cursor_path;
        let stored = file::optional(tokio::fs::read(path).await);
        let Some(json) = stored.with_context(|| format!("cannot read {}", path.display()))? else {
            return Ok(None);
        };

        let parsed = Cursor::parse(&json);
        if let Err(cause) = &parsed {
            let kept = path.with_extension("unreadable");
            tokio::fs::rename(path, &kept).await?;
            tracing::error!(
                event = "inbox.unreadable",
                cause,
                ?kept,
                "the inbox is read as at first use"
            );
        }
        Ok(parsed.ok())
    }

    pub async fn put_cursor(&self, cursor: &Cursor) -> Result<()> {
        let (path, json) = (self.cursor_path.clone(), serde_json::to_vec(cursor)?);
        let stored = blocking(move || file::replace_durably(&path, 0o600, &json)).await;
        stored.context("cannot write to the state folder")
    }
}

/// A file that holds anything but a whole key must not become an easy one.
fn read_or_make_key(path: &Path) -> Result<Key> {
    let mut bytes = [0; 32];
    let stored = file::optional(fs::read(path))?.unwrap_or_default();
    if hex::decode_to_slice(stored.trim_ascii(), &mut bytes).is_err() {
        getrandom::fill(&mut bytes).map_err(|error| anyhow!("{error}"))?;
        file::replace_durably(path, 0o600, hex::encode(bytes).as_bytes())?;
    }
    Ok(Key(bytes))
}
