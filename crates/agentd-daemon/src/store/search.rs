//! Searches the sessions, and keeps the index for that up to date.
//!
//! Queueing and sealing only mark a session. It is indexed a little later, or by the next search.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentd_audit::Record;
use agentd_core::patch::PatchReader;
use agentd_core::search::{Document, Query};
use agentd_core::summary::Summary;
use agentd_host::blocking;
use anyhow::Result;
use tokio::sync::Mutex;

use super::ledger::{Hit, Ledger, SearchIndex, Source};
use super::records::Records;

/// So that indexing does not compete with the start of a session, or of the daemon.
const DELAY: Duration = Duration::from_secs(3);

pub struct Search {
    ledger: Ledger,
    records: Arc<Records>,
    /// Two that index at once would do the same work.
    indexing: Mutex<()>,
}

impl Search {
    pub fn new(ledger: Ledger, records: Arc<Records>) -> Self {
        Self { ledger, records, indexing: Mutex::default() }
    }

    /// The newest `most` tasks that match.
    pub async fn find(&self, query: Query, most: usize) -> Result<Vec<Hit>> {
        self.catch_up().await?;

        // A running session's questions are only in its record, and nothing marks it for them.
        let running = self.ledger.started().iter().map(|entry| entry.summary.session_id).collect();
        self.update(self.index().sources(running).await?).await?;

        self.index().find(query, most).await
    }

    pub async fn keep_up(self: Arc<Self>) {
        loop {
            tokio::time::sleep(DELAY).await;
            if let Err(error) = self.catch_up().await {
                let cause = format!("{error:#}");
                tracing::warn!(event = "search.index_failed", cause, "cannot index the sessions");
            }
            self.ledger.changed().await;
        }
    }

    fn index(&self) -> SearchIndex<'_> {
        SearchIndex(&self.ledger)
    }

    async fn catch_up(&self) -> Result<()> {
        let _turn = self.indexing.lock().await;
        loop {
            let batch = self.index().outdated().await?;
            if batch.is_empty() {
                return Ok(());
            }
            self.update(batch).await?;
            crate::memory::note_work();
        }
    }

    async fn update(&self, sources: Vec<Source>) -> Result<()> {
        let records = Arc::clone(&self.records);
        let with_document = move |source: Source| {
            let summary = source.summary.as_ref();
            let document = summary.map(|summary| document_of(summary, &records.of(summary)));
            (source, document)
        };
        let documents = blocking(move || sources.into_iter().map(with_document).collect()).await;
        self.index().put(documents).await
    }
}

/// What cannot be read of a damaged record is left out. `agentd audit verify` tells of that.
fn document_of(summary: &Summary, record: &Record) -> Document {
    let mut reader = PatchReader::default();
    if summary.seal.is_some() {
        for mut patch in record.patches().unwrap_or_default() {
            let _ = io::copy(&mut patch, &mut reader);
        }
    }

    let files = reader.finish().into_iter().flat_map(|section| section.files);
    let paths = files.flat_map(|file| file.moved_from.into_iter().chain([file.path]));
    Document::of(summary, record.logged(), paths)
}
