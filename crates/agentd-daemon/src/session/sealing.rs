//! Removes the container, seals the record and concludes the session. Its result is stored, and
//! nothing more is written to its record.

use agentd_core::lifecycle::Event;
use agentd_core::summary::SessionResult;
use agentd_engine::Container;
use anyhow::{Context, Result};

use super::context::Session;
use crate::store::ledger::Entry;

pub struct Sealing {
    session: Session,
    container: Option<Box<dyn Container>>,
    result: Box<SessionResult>,
}

impl Sealing {
    pub fn new(
        session: Session,
        container: Option<Box<dyn Container>>,
        result: SessionResult,
    ) -> Self {
        Self { session, container, result: Box::new(result) }
    }

    /// Returns the retry to queue, if there is one.
    pub async fn run(mut self) -> Option<Entry> {
        loop {
            match self.seal().await {
                Ok(retry) => return retry,
                Err(error) => self.session.pause_after(&error).await,
            }
        }
    }

    async fn seal(&mut self) -> Result<Option<Entry>> {
        let Self { session, container, result } = self;
        let removing = async {
            match container {
                Some(container) => container.remove().await,
                None => Ok(()),
            }
        };
        let (summed, removed) = tokio::join!(session.record.sum(), removing);
        removed?;
        if let Some(kept) = &result.changes.kept_checkout {
            session.workspace.keep(kept).context("cannot keep the checkout")?;
        }
        summed.context("cannot seal the record")?;
        let sealing = session.record.seal(session.entry.summary.clone());
        session.entry.summary = sealing.await.context("cannot seal the record")?;

        let mut sealed = session.entry.clone();
        sealed.phase = sealed.phase.after(Event::SealWritten);
        let retry = session.ports.bookkeeper.conclude(sealed).await?;
        session.leave_state();
        Ok(retry)
    }
}
