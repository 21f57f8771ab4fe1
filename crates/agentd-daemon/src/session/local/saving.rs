//! Puts a session's work into its record, masked.

use std::fs;
use std::time::Duration;

use agentd_audit::Scrubbed;
use agentd_core::mask::Masker;
use agentd_core::outcome::Ending;
use agentd_core::publish::Unfinished;
use agentd_core::summary::{KeptCheckout, LeftOut, Masking, Summary};
use agentd_git::{SaveRequest, Saved, Shortage};
use agentd_host::file;
use anyhow::{Context, Result};

use super::files::SessionFiles;
use crate::session::ports::{SavedWork, Secrets};
use crate::store::ledger::Ledger;
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

/// Between saves that may have met a shortage. One that outlasts these is the work's own doing.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_secs(1), Duration::from_secs(4)];

pub struct Save<'a> {
    pub summary: &'a Summary,
    pub files: &'a SessionFiles,
    pub state: &'a StateDir,
    pub records: &'a Records,
    pub ledger: &'a Ledger,
}

impl Save<'_> {
    pub async fn run(&self, mut ending: Ending, secrets: &Secrets) -> Result<SavedWork> {
        let id = self.summary.session_id;
        let masker = Masker::new(&secrets.values);
        let scrubbed = self.scrub_runa(&masker).await.context("cannot make runa/ fit to seal")?;
        let budget = self.summary.limits.record.saturating_sub(scrubbed.bytes);
        let mut saved = self.save_clone(budget, &masker).await?;

        let mut masking = secrets.masking;
        if !saved.changes.refs.is_empty() {
            self.inherit_findings(&mut saved, &mut masking).await?;
        }
        if !saved.reasons_to_keep.is_empty() {
            saved.changes.kept_checkout = Some(KeptCheckout {
                path: self.state.kept_checkout(id).display().to_string(),
                reason: masker.text(&saved.reasons_to_keep.join("; ")),
            });
        }
        let mut left_out = scrubbed.left_out;
        left_out.merge(saved.left_out);
        for entry in &mut left_out.entries {
            entry.path = masker.text(&entry.path);
        }

        let mut answer = None;
        if self.summary.agent.is_some()
            && let Some(conclusion) = self.files.record.conclusion(id)
        {
            answer = conclusion.explain(&mut ending).map(|answer| masker.text(&answer));
        }
        ending.reason = ending.reason.map(|reason| masker.text(&reason));
        Ok(SavedWork { ending, answer, changes: saved.changes, masking, left_out })
    }

    /// What it deletes is noted first, because a second try would not find that again.
    async fn scrub_runa(&self, masker: &Masker) -> Result<Scrubbed> {
        let masker = masker.clone();
        let notes = self.files.folder.left_out();
        let limit = self.summary.limits.record;
        let scrubbing = self.files.write(move |record| {
            let earlier: Option<LeftOut> =
                fs::read(&notes).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let note = |left_out: &LeftOut| {
                if earlier.is_none() {
                    file::optional(file::replace(&notes, &serde_json::to_vec(left_out)?))?;
                }
                Ok(())
            };
            let scrubbed = record.scrub_runa(&masker, limit, note)?;
            Ok(Scrubbed { left_out: earlier.unwrap_or(scrubbed.left_out), ..scrubbed })
        });
        scrubbing.await
    }

    /// Fails only while the machine lacks something, because the save deserves another try then.
    async fn save_clone(&self, budget: u64, masker: &Masker) -> Result<Saved> {
        let SessionFiles { record, folder, .. } = self.files;
        let workspace = folder.workspace();
        if !self.summary.was_prepared() || !workspace.repo().exists() {
            return Ok(Saved::default());
        }
        let request = SaveRequest {
            session_id: self.summary.session_id,
            notes: folder.link(),
            patch: record.patch(),
            other_patch: record.other_patch(),
            bundle: record.bundle(),
            budget,
            masker: masker.clone(),
        };

        let mut pauses = PAUSES.into_iter();
        loop {
            let saved = workspace.save(&request).await;
            let saved_nothing = saved.changes.refs.is_empty() && !saved.reasons_to_keep.is_empty();
            if saved_nothing || saved.shortage.is_some() {
                self.records.root.check_space()?;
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
    async fn inherit_findings(&self, saved: &mut Saved, masking: &mut Masking) -> Result<()> {
        let Some((_, parent)) = self.ledger.lineage(self.summary.parent).await?.pop() else {
            return Ok(());
        };
        // With its record gone, nothing says that the parent's work was clean.
        let Some(parent) = parent.and_then(|parent| parent.result) else {
            *masking = Masking::Incomplete;
            return Ok(());
        };

        let changes = &mut saved.changes;
        changes.credentials_found.extend(parent.changes.credentials_found);
        changes.credentials_found.sort();
        changes.credentials_found.dedup();
        if parent.masking == Masking::Incomplete {
            *masking = Masking::Incomplete;
        }
        // A resume restores the files, but not git's knowledge of the conflict.
        if parent.changes.unfinished.is_some() && saved.adds_conflict_markers {
            changes.unfinished.get_or_insert(Unfinished::Conflicts);
        }
        Ok(())
    }
}
