//! Where a session's files are.

use std::sync::Arc;
use std::{fs, io};

use agentd_audit::Record;
use agentd_host::tree;
use tokio::sync::Mutex;

use crate::store::state_dir::SessionDir;

#[derive(Clone)]
pub struct SessionFiles {
    pub record: Record,
    pub folder: SessionDir,
    writing: Arc<Mutex<()>>,
}

impl SessionFiles {
    pub fn new(record: Record, folder: SessionDir) -> Self {
        Self { record, folder, writing: Arc::default() }
    }

    pub async fn empty_runa(&self) -> io::Result<()> {
        let emptying = self.write(|record| {
            tree::remove(&record.runa())?;
            fs::create_dir(record.runa())
        });
        emptying.await
    }

    /// File work on the record goes on even if its future is dropped, so each waits for the last.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Record) -> T + Send + 'static,
    ) -> T {
        let turn = Arc::clone(&self.writing).lock_owned().await;
        let record = self.record.clone();
        agentd_host::blocking(move || {
            let _turn = turn;
            work(&record)
        })
        .await
    }
}
