//! Where a session's files are.

use std::sync::Arc;

use agentd_audit::Record;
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
