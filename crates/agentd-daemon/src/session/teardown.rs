//! The one way out: remove the container, collect what the session left, and seal the record.
//! Any step can fail or be cut short, and the whole is then repeated.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentd_audit::Scrubbed;
use agentd_core::lifecycle::Event;
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::publish::Unfinished;
use agentd_core::summary::{Changes, KeptCheckout, LeftOut, Masking, SessionResult};
use agentd_git::{SaveRequest, Saved, Shortage};
use agentd_host::{blocking, file};
use anyhow::{Context, Result};
use serde_json::json;

use super::{Container, Session};
use crate::now;
use crate::store::ledger::Entry;

/// Between saves that may have met a shortage. One that outlasts these is the work's own doing.
const SAVE_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_secs(1), Duration::from_secs(4)];

impl Session {
    /// Returns the retry to queue, if there is one.
    pub(super) async fn teardown(&mut self, ending: Ending) -> Result<Option<Entry>> {
        if self.entry.summary.result.is_none() {
            self.entry.summary.result = Some(self.collect(ending).await?);
        }
        // Stored first, because the next steps take away what the result was made from.
        self.store().await?;
        self.clear_deposit();
        let (daemon, record) = (Arc::clone(&self.daemon), self.record.clone());
        let (summed, removed) =
            tokio::join!(blocking(move || daemon.chain.sum(&record)), self.remove_container());
        removed?;
        let result = self.entry.summary.result.clone().context("the result is missing")?;
        let clone = self.folder.workspace().repo();
        if let Some(kept) = result.changes.kept_checkout.as_ref().filter(|_| clone.exists()) {
            let parent = Path::new(&kept.path).parent().map(fs::create_dir_all).transpose();
            parent
                .and_then(|_| fs::rename(clone, &kept.path))
                .context("cannot keep the checkout")?;
        }
        let (daemon, summary) = (Arc::clone(&self.daemon), self.entry.summary.clone());
        let sealing = blocking(move || daemon.chain.seal(summary, summed?));
        self.entry.summary = sealing.await.context("cannot seal the record")?;

        let retry = match result.retried_as {
            Some(id) if self.daemon.ledger.get(id).await?.is_none() => {
                Some(self.daemon.stage_retry(&self.entry.summary, id).await?)
            }
            _ => None,
        };
        let publication = self.daemon.plan_publication(&self.entry.summary).await;
        let sealed = Entry {
            phase: self.entry.phase.clone().after(Event::SealWritten),
            publication,
            ..self.entry.clone()
        };
        let mut letters = self.daemon.ending_letters(&sealed);
        letters.extend(self.daemon.publication_letters(&sealed));
        self.daemon
            .ledger
            .put_with_notices([sealed.clone()].into_iter().chain(retry.clone()).collect(), letters)
            .await?;
        let _ = self.daemon.state.discard(&self.folder.0);
        // Its client may start another run at once, and others may be waiting for the room.
        if self.daemon.reserves.is_any_disk_low() {
            self.daemon.state.empty_trash().await;
        }
        self.leave_state();
        self.daemon.metrics.sealed(&self.entry.summary.profile, result.ending.outcome);
        self.log_end(&result.ending);
        // If its result cannot be stored, the next daemon pushes again.
        let _ = Arc::clone(&self.daemon).push(sealed).await;
        self.daemon.mail.send_replace(());
        Ok(retry)
    }

    async fn collect(&mut self, mut ending: Ending) -> Result<SessionResult> {
        let (mut secrets, mut masking) = self.secrets().await;
        secrets.extend(self.withheld_secrets().await);
        let (masker, needs_init) = (Masker::new(&secrets), !self.deposit_secrets());
        if !matches!(self.container, Container::Quiet) {
            self.remove_container().await?;
        } else if !needs_init {
            // It takes longer than the save and the sums together.
            self.begin_removal();
        }
        self.disconnect().await;
        self.open_record().await?;
        let Scrubbed { bytes, mut left_out } =
            self.scrub(&masker).await.context("cannot make runa/ fit to seal")?;
        let request = SaveRequest {
            session_id: self.id(),
            notes: self.folder.link(),
            patch: self.record.patch(),
            other_patch: self.record.other_patch(),
            bundle: self.record.bundle(),
            budget: self.entry.summary.limits.record.saturating_sub(bytes),
            masker: masker.clone(),
        };
        let Saved {
            mut changes,
            left_out: of_the_clone,
            reasons_to_keep,
            adds_conflict_markers,
            ..
        } = self.save(&request).await?;

        if !changes.refs.is_empty() {
            self.inherit_findings(&mut changes, &mut masking, adds_conflict_markers).await?;
        }
        left_out.merge(of_the_clone);
        left_out.entries.iter_mut().for_each(|entry| entry.path = masker.text(&entry.path));
        changes.kept_checkout = (!reasons_to_keep.is_empty()).then(|| KeptCheckout {
            path: self.daemon.state.kept_checkout(self.id()).display().to_string(),
            reason: masker.text(&reasons_to_keep.join("; ")),
        });
        let conclusion =
            self.entry.summary.agent.as_ref().and_then(|_| self.record.conclusion(self.id()));
        let answer = conclusion.and_then(|conclusion| conclusion.explain(&mut ending));
        let output = self.finish_output().await.context("cannot write output.log")?;
        self.note("ended", json!({ "outcome": ending.outcome, "exit_code": ending.exit_code }));
        Ok(SessionResult {
            end_timestamp: now(),
            retried_as: self.deserves_retry(ending.outcome).then(SessionId::new_v4),
            ending: Ending { reason: ending.reason.map(|reason| masker.text(&reason)), ..ending },
            answer: answer.map(|answer| masker.text(&answer)),
            output,
            changes,
            activity: self.passage.as_ref().map(|passage| passage.activity()).unwrap_or_default(),
            masking,
            left_out,
        })
    }

    /// Fails only while the machine lacks something, because the save deserves another try then.
    async fn save(&self, request: &SaveRequest) -> Result<Saved> {
        let workspace = self.folder.workspace();
        if !self.entry.summary.was_prepared() || !workspace.repo().exists() {
            return Ok(Saved::default());
        }

        let mut pauses = SAVE_PAUSES.into_iter();
        loop {
            let saved = workspace.save(request).await;
            let saved_nothing = saved.changes.refs.is_empty() && !saved.reasons_to_keep.is_empty();
            if saved_nothing || saved.shortage.is_some() {
                self.daemon.audit.check_space()?;
            }

            match (saved.shortage, pauses.next()) {
                (Some(Shortage::Certain), _) => {
                    return Err(Shortage::Certain).context("cannot save the work");
                }
                (Some(Shortage::Possible), Some(pause)) => tokio::time::sleep(pause).await,
                _ => return Ok(saved),
            }
        }
    }

    /// The parent's work is in this bundle too, and its credentials may have had other values.
    async fn inherit_findings(
        &self,
        changes: &mut Changes,
        masking: &mut Masking,
        adds_conflict_markers: bool,
    ) -> Result<()> {
        let Some((_, parent)) = self.daemon.ledger.lineage(self.entry.summary.parent).await?.pop()
        else {
            return Ok(());
        };
        // With its record gone, nothing says that the parent's work was clean.
        let Some(parent) = parent.and_then(|parent| parent.result) else {
            *masking = Masking::Incomplete;
            return Ok(());
        };
        changes.credentials_found.extend(parent.changes.credentials_found);
        changes.credentials_found.sort();
        changes.credentials_found.dedup();
        if parent.masking == Masking::Incomplete {
            *masking = Masking::Incomplete;
        }
        // A resume restores the files, but not git's knowledge of the conflict.
        if parent.changes.unfinished.is_some() && adds_conflict_markers {
            changes.unfinished.get_or_insert(Unfinished::Conflicts);
        }
        Ok(())
    }

    async fn scrub(&self, masker: &Masker) -> Result<Scrubbed> {
        let (record, masker, notes) = (self.record.clone(), masker.clone(), self.folder.left_out());
        let limit = self.entry.summary.limits.record;
        blocking(move || {
            let earlier: Option<LeftOut> =
                fs::read(&notes).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let note = |left_out: &LeftOut| {
                if earlier.is_some() {
                    Ok(())
                } else {
                    file::optional(file::replace(&notes, &serde_json::to_vec(left_out)?)).map(drop)
                }
            };
            let scrubbed = record.scrub_runa(&masker, limit, note)?;
            Ok(Scrubbed { left_out: earlier.unwrap_or(scrubbed.left_out), ..scrubbed })
        })
        .await
    }

    async fn finish_output(&mut self) -> Result<agentd_core::summary::OutputSize> {
        self.publish_output()?;
        let log = self.output.take().context("the log is not open")?;
        Ok(blocking(move || log.finish()).await?)
    }

    fn deserves_retry(&self, outcome: Outcome) -> bool {
        let retries = self.profile().map_or(0, |profile| profile.retries);
        outcome == Outcome::InfrastructureFailure
            && self.entry.summary.attempt <= retries
            && self.live.stopped_by.borrow().is_none()
    }

    fn log_end(&self, Ending { outcome, exit_code, reason }: &Ending) {
        let (session_id, profile) = (self.id(), &self.entry.summary.profile);
        if matches!(outcome, Outcome::InfrastructureFailure | Outcome::Interrupted) {
            tracing::error!(
                event = "runner.session_error", %session_id, %profile, reason,
                "session could not run to its end"
            );
        }
        tracing::info!(
            event = "runner.session_teardown", %session_id, %profile,
            record = %self.record.path().display(), "container removed and record sealed"
        );
        tracing::info!(
            event = "runner.session_outcome", %session_id, %profile, %outcome, exit_code, reason,
            "session ended"
        );
    }
}
