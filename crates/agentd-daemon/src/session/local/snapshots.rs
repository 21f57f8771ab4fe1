//! A session's work for someone else: while it runs, and for its parent once it is sealed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::Config;
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_core::publish::{Publish, commit_message, work_for_parent};
use agentd_core::summary::{Masking, Summary};
use agentd_core::task::Handover;
use agentd_git::{Pack, SaveRequest, Saved, StoredWork};
use agentd_host::{blocking, file, tree};
use agentd_protocol::talk::ChildWork;
use anyhow::{Context, Result, ensure};

use super::{inheritance, saving};
use crate::live::InheritedSecrets;
use crate::store::ledger::Ledger;
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

#[derive(Clone)]
pub struct Snapshots {
    pub state: StateDir,
    pub records: Arc<Records>,
    pub ledger: Ledger,
}

pub struct ChildPack {
    pub work: ChildWork,
    pub pack: File,
    pub index: File,
}

/// The files of `request` last as long as this.
struct Snapshot {
    request: SaveRequest,
    saved: Saved,
    masking: Masking,
    scratch: Scratch,
}

impl Snapshots {
    /// The masked patches of a session that is not sealed. `config` is for other profiles'
    /// credentials in work that the session has taken.
    pub async fn diff(
        &self,
        summary: &Summary,
        masker: &Masker,
        config: &Config,
    ) -> Result<Vec<File>> {
        if !summary.was_prepared() {
            return Ok(Vec::new());
        }
        let snapshot = self.take(summary, masker, config, summary.limits.record).await?;

        let remark = snapshot.scratch.path().join("remark");
        if let Some(reasons) = snapshot.why_not_whole() {
            let Saved { changes, missing_parts, .. } = &snapshot.saved;
            let has_failed = changes.is_empty() && missing_parts.is_empty();
            ensure!(!has_failed, "the work cannot be shown: {reasons}");
            fs::write(&remark, format!("# This is not all of the work: {reasons}\n"))?;
        }

        let mut patches = Vec::new();
        for path in [&snapshot.request.patch, &snapshot.request.other_patch, &remark] {
            patches.extend(file::optional(File::open(path))?);
        }
        Ok(patches)
    }

    /// Puts the parent's work as it is now into its record, for `child` to start from.
    pub async fn hand_over(
        &self,
        parent: &Summary,
        child: SessionId,
        masker: &Masker,
        config: &Config,
    ) -> Result<Handover> {
        let record = self.records.of(parent);
        let used = file::optional(tree::size(&record.child_bundles()))?.unwrap_or(0);
        let budget = parent.limits.record.saturating_sub(used);

        let snapshot = self.take(parent, masker, config, budget).await?;
        if let Some(reasons) = snapshot.why_not_whole() {
            anyhow::bail!(
                "a child would get only a part of the work: {reasons}; remove that or add it to \
                 .gitignore, and spawn again"
            );
        }

        let Snapshot { request, saved: Saved { mut changes, .. }, masking, scratch } = snapshot;
        if !changes.is_empty() {
            changes.needs_approval |= parent.publish == Publish::Approve;
            let records = Arc::clone(&self.records);
            let adding = blocking(move || {
                let _scratch = scratch;
                records.chain.add_child_bundle(&record, child, &request.bundle)
            });
            adding.await.context("cannot put the work for the child into the record")?;
        }

        let Summary { session_id, commit, branch, .. } = parent.clone();
        Ok(Handover { child, session_id, commit, branch, changes, masking })
    }

    /// Undoes `hand_over`.
    pub async fn take_back(&self, parent: &Summary, child: SessionId) -> Result<()> {
        let (records, record) = (Arc::clone(&self.records), self.records.of(parent));
        blocking(move || records.chain.remove_child_bundle(&record, child)).await
    }

    pub async fn inherited(&self, summary: &Summary, config: &Config) -> Result<InheritedSecrets> {
        inheritance::secrets(summary, &self.records, &self.ledger, config).await
    }

    /// What a sealed child has added, for a clone that has the commit which it started from.
    pub async fn work_of(&self, child: &Summary) -> Result<ChildPack> {
        let saved = work_for_parent(child).context("the child has no work for its parent")?;
        self.records.verify(child).await?;

        let scratch = Scratch::create(&self.state)?;
        let bundle = self.records.of(child).bundle();
        let stored = StoredWork::new(child, &saved.commit, bundle, &self.state.cache());
        let packed = stored.pack(&scratch.path().join("git")).await;
        let Pack { name, pack, index } = packed.context("cannot pack the child's work")?;

        let (pack_bytes, index_bytes) = (pack.metadata()?.len(), index.metadata()?.len());
        let work = ChildWork { commit: saved.commit.clone(), name, pack_bytes, index_bytes };
        Ok(ChildPack { work, pack, index })
    }

    async fn take(
        &self,
        summary: &Summary,
        masker: &Masker,
        config: &Config,
        budget: u64,
    ) -> Result<Snapshot> {
        let (inheritance, masker) =
            inheritance::with_masker(summary, &self.records, &self.ledger, config, masker).await?;

        let folder = self.state.session(summary.session_id);
        let scratch = Scratch::create(&self.state)?;
        let message = commit_message(summary, None, &masker);
        let request = SaveRequest {
            scope: saving::scope(summary, &folder, &inheritance, budget, message),
            patch: scratch.path().join("patch"),
            other_patch: scratch.path().join("other-patch"),
            bundle: scratch.path().join("bundle"),
            masker,
            hides_patches: inheritance.has_lost_a_value(),
        };

        // If the caller goes away, the scratch folder must outlast the threads that write to it.
        let taking = tokio::spawn(async move {
            let mut saved = folder.workspace().snapshot(&request, scratch.path().join("git")).await;
            let mut masking = Masking::Complete;
            inheritance.pass_to(&mut saved.changes, &mut masking, &[], saved.adds_conflict_markers);
            Snapshot { request, saved, masking, scratch }
        });
        taking.await.context("the snapshot was cut short")
    }
}

impl Snapshot {
    /// Masked.
    fn why_not_whole(&self) -> Option<String> {
        let Saved { reasons_to_keep, missing_parts, .. } = &self.saved;
        if reasons_to_keep.is_empty() {
            return None;
        }

        let mut reasons = reasons_to_keep.join("; ");
        if !missing_parts.is_empty() {
            reasons += &format!(" ({})", missing_parts.join(", "));
        }
        Some(self.request.masker.text(&reasons).replace('\n', " "))
    }
}

/// Beside the sessions' folders, because a seal may take the session's own away at any time. The
/// next daemon clears away what is no session's there.
struct Scratch {
    state: StateDir,
    path: PathBuf,
}

impl Scratch {
    fn create(state: &StateDir) -> Result<Self> {
        let path = state.sessions().join(format!("snapshot-{}", uuid::Uuid::new_v4()));
        fs::create_dir(&path).context("cannot write to the state folder")?;
        Ok(Self { state: state.clone(), path })
    }

    fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.state.discard(&self.path);
    }
}
