//! Puts a session's work into its record, masked.

use std::fs;
use std::time::Duration;

use agentd_audit::Scrubbed;
use agentd_config::Config;
use agentd_core::mask::Masker;
use agentd_core::outcome::Ending;
use agentd_core::publish::{Inheritance, commit_message};
use agentd_core::report::Step;
use agentd_core::summary::{KeptCheckout, LeftOut, Proposal, Summary};
use agentd_git::{SaveRequest, Saved, Scope, Shortage};
use agentd_host::file;
use anyhow::{Context, Result};

use super::files::SessionFiles;
use super::inheritance;
use crate::session::ports::{SavedWork, Secrets};
use crate::store::ledger::Ledger;
use crate::store::records::Records;
use crate::store::state_dir::{SessionDir, StateDir};

/// Between saves that may have met a shortage. One that outlasts these is the work's own doing.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_secs(1), Duration::from_secs(4)];

pub struct Save<'a> {
    pub summary: &'a Summary,
    pub files: &'a SessionFiles,
    pub state: &'a StateDir,
    pub records: &'a Records,
    pub ledger: &'a Ledger,
    pub config: &'a Config,
}

/// A boundary has no values to mask a real message with, and the save gives its commit one.
const MESSAGE_AT_BOUNDARY: &str = "Checkpoint";

pub fn scope(
    summary: &Summary,
    folder: &SessionDir,
    inheritance: &Inheritance,
    budget: u64,
    message: String,
) -> Scope {
    let handed_over = summary.task.handover.as_ref().and_then(|it| it.changes.work());
    Scope {
        session_id: summary.session_id,
        notes: folder.link(),
        budget,
        taken: inheritance.taken.clone(),
        message,
        pull_branch: summary.task.pull_branch.clone(),
        handed_over: handed_over.map(|saved| saved.commit.clone()),
    }
}

impl Save<'_> {
    pub async fn run(&self, mut ending: Ending, secrets: &Secrets) -> Result<SavedWork> {
        let id = self.summary.session_id;
        let Self { summary, records, ledger, config, .. } = *self;
        let own = Masker::new(&secrets.values);
        let (inheritance, masker) =
            inheritance::with_masker(summary, records, ledger, config, &own).await?;

        if !self.summary.was_prepared() {
            // It may hold a part of a kept checkout, and the values to mask there are not known.
            self.files.empty_runa().await.context("cannot empty runa/")?;
        }
        let scrubbed = self.scrub_runa(&masker).await.context("cannot make runa/ fit to seal")?;
        let proposal = self.proposal(&masker).await?;
        let budget = self.summary.limits.record.saturating_sub(scrubbed.bytes);
        let message = commit_message(summary, proposal.as_ref(), &masker);
        let scope = scope(summary, &self.files.folder, &inheritance, budget, message);
        let mut saved = self.save_clone(scope, &masker, inheritance.has_lost_a_value()).await?;

        saved.changes.kept_checkout = self.kept_checkout(&saved, &masker);
        let mut masking = secrets.masking;
        let held: Vec<_> = summary.held_credentials().cloned().collect();
        inheritance.pass_to(&mut saved.changes, &mut masking, &held, saved.adds_conflict_markers);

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
        Ok(SavedWork { ending, answer, proposal, changes: saved.changes, masking, left_out })
    }

    async fn proposal(&self, masker: &Masker) -> Result<Option<Proposal>> {
        let Self { summary, files: SessionFiles { record, .. }, .. } = self;
        if summary.agent.is_none() || !summary.was_prepared() {
            // An earlier session's comes with `runa/`.
            return Ok(record.proposal(masker));
        }

        let own = record.conclusion(summary.session_id).and_then(|it| it.proposal(masker));
        let earlier = self.ledger.lineage(summary.parent).await?.pop().and_then(|(_, it)| it);
        let unused = earlier.filter(|it| !it.has_succeeded()).and_then(|it| it.result?.proposal);
        Ok(Proposal::completed(own, unused))
    }

    /// Fails only while the machine lacks something.
    pub async fn reach_boundary(&self, next: Step) -> Result<()> {
        let Self { summary, files: SessionFiles { folder, .. }, .. } = self;
        let inheritance = inheritance::of(summary, self.records, self.ledger).await?;
        let scope =
            scope(summary, folder, &inheritance, summary.limits.record, MESSAGE_AT_BOUNDARY.into());

        let Err(error) = folder.workspace().reach_boundary(&scope, next).await? else {
            return Ok(());
        };
        match Shortage::of(&error) {
            Some(Shortage::Certain) => return Err(error),
            Some(Shortage::Possible) => self.records.root.check_space()?,
            None => {}
        }
        // The cause may quote a path, and nothing here could mask that.
        tracing::warn!(
            event = "git.no_boundary", %next,
            "the clone could not be read before this step, so what precheck or verify leaves is work"
        );
        Ok(())
    }

    fn kept_checkout(&self, saved: &Saved, masker: &Masker) -> Option<KeptCheckout> {
        if saved.reasons_to_keep.is_empty() {
            return None;
        }

        // A masked path would lead nowhere.
        let can_be_named = saved.missing_parts.iter().all(|part| masker.text(part) == *part);
        Some(KeptCheckout {
            path: self.state.kept_checkout(self.summary.session_id).display().to_string(),
            reason: masker.text(&saved.reasons_to_keep.join("; ")),
            parts: if can_be_named { saved.missing_parts.clone() } else { Vec::new() },
            ..KeptCheckout::default()
        })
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
    async fn save_clone(
        &self,
        scope: Scope,
        masker: &Masker,
        hides_patches: bool,
    ) -> Result<Saved> {
        let SessionFiles { record, folder, .. } = self.files;
        let workspace = folder.workspace();
        if !self.summary.was_prepared() || !workspace.repo().exists() {
            return Ok(Saved::default());
        }
        let request = SaveRequest {
            scope,
            patch: record.patch(),
            other_patch: record.other_patch(),
            bundle: record.bundle(),
            masker: masker.clone(),
            hides_patches,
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
}
