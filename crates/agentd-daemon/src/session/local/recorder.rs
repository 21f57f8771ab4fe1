//! A session's record in the audit root.

use std::sync::Arc;

use agentd_audit::{OutputLog, OutputView, Summed};
use agentd_core::job_log::{JobEvent, JobLog, Logged};
use agentd_core::output::Chunk;
use agentd_core::summary::{OutputSize, Summary};
use agentd_host::blocking;
use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::files::SessionFiles;
use crate::clock::now;
use crate::live::Live;
use crate::session::ports::{Owner, Recorder};
use crate::store::records::Records;

pub struct LocalRecorder {
    records: Arc<Records>,
    files: SessionFiles,
    live: Arc<Live>,
    output_limit: u64,
    /// Opened on first use.
    output: Option<OutputLog>,
    summed: Option<Summed>,
}

impl LocalRecorder {
    pub fn new(records: Arc<Records>, files: SessionFiles, owner: Owner<'_>) -> Self {
        Self {
            records,
            files,
            live: Arc::clone(owner.live),
            output_limit: owner.summary.limits.output,
            output: None,
            summed: None,
        }
    }

    fn output(&mut self) -> Result<&mut OutputLog> {
        let log = match self.output.take() {
            Some(log) => log,
            None => OutputLog::open(&self.files.record, self.output_limit)?,
        };
        Ok(self.output.insert(log))
    }
}

#[async_trait]
impl Recorder for LocalRecorder {
    async fn open(&mut self, summary: &Summary) -> Result<()> {
        // The profile may have changed while the run waited.
        self.output_limit = summary.limits.output;
        let (summary, inputs) = (summary.clone(), self.files.folder.inputs());
        let opening = self.files.write(move |record| {
            if record.is_open() { Ok(()) } else { record.open(&summary, &inputs) }
        });
        opening.await
    }

    fn update(&self, summary: &Summary) -> Result<()> {
        Ok(self.files.record.update(summary)?)
    }

    fn note(&self, event: &str, mut details: Value) {
        details["event"] = json!(event);
        let _ = self.files.record.log(now(), details);
    }

    fn log(&self, event: &JobEvent) -> Result<()> {
        self.files.record.log(now(), event).context("cannot write events.jsonl")
    }

    fn job_log(&self) -> Result<JobLog> {
        let events = self.files.record.try_logged::<Logged>();
        Ok(events.context("cannot read events.jsonl")?.collect())
    }

    fn output_end(&mut self) -> Result<u64> {
        Ok(self.output()?.position())
    }

    fn append(&mut self, chunk: &Chunk) -> Result<()> {
        Ok(self.output()?.append(chunk)?)
    }

    fn show_output(&mut self, summary: &Summary) -> Result<()> {
        let view = match &summary.result {
            Some(result) => {
                OutputView::finished(&self.files.record, self.output_limit, result.output)?
            }
            None => self.output()?.view(),
        };
        self.live.show_output(view);
        Ok(())
    }

    async fn finish_output(&mut self, summary: &Summary) -> Result<OutputSize> {
        self.show_output(summary)?;
        let log = self.output.take().context("the log is not open")?;
        Ok(blocking(move || log.finish()).await?)
    }

    async fn sum(&mut self) -> Result<()> {
        let (records, record) = (Arc::clone(&self.records), self.files.record.clone());
        self.summed = Some(blocking(move || records.chain.sum(&record)).await?);
        Ok(())
    }

    async fn seal(&mut self, summary: Summary) -> Result<Summary> {
        let summed = self.summed.take().context("the record has not been summed")?;
        let records = Arc::clone(&self.records);
        blocking(move || records.chain.seal(summary, summed)).await
    }
}
