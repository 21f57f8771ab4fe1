//! Fills the clone and `runa/`: afresh, or with the work of the session that is resumed.

use agentd_core::names::GitRef;
use agentd_core::summary::{Changes, Summary};
use agentd_git::{Checkout, Lease, SpareOrder, Target};
use agentd_host::tree;
use anyhow::{Context, Result};

use super::files::SessionFiles;
use crate::live::Live;
use crate::store::ledger::Ledger;
use crate::store::records::Records;

pub struct CheckOut<'a> {
    pub summary: &'a Summary,
    pub submodules: bool,
    pub file_owner: Option<(u32, u32)>,
    pub files: &'a SessionFiles,
    pub records: &'a Records,
    pub ledger: &'a Ledger,
    pub live: &'a Live,
}

impl CheckOut<'_> {
    pub async fn run(&self, lease: Lease) -> Result<(Target, SpareOrder)> {
        let parent = self.verified_parent().await?;
        let changes = parent.as_ref().and_then(changes_of);
        if let Some(kept) = changes.and_then(|changes| changes.kept_checkout.as_ref()) {
            let path = &kept.path;
            self.live.report(format!("warning: resuming without the work that is only in {path}"));
        }
        if !lease.is_warm() {
            self.live.report(format!("cloning {}", self.summary.repo_url));
        }

        let checked_out = match parent.as_ref().zip(changes) {
            Some((parent, changes)) if !changes.refs.is_empty() => {
                self.restore(lease, parent, changes).await?
            }
            // Without any saved work, the newest commit serves best.
            _ => self.clone_at(lease, None, None).await?,
        };
        self.fill_runa(parent.as_ref()).await.context("cannot set up runa/")?;
        Ok(checked_out)
    }

    /// The session whose work this one carries on.
    async fn verified_parent(&self) -> Result<Option<Summary>> {
        let Some((id, parent)) = self.ledger.lineage(self.summary.parent).await?.pop() else {
            return Ok(None);
        };
        let parent = parent.with_context(|| format!("the record of the parent, {id}, is gone"))?;
        self.records.verify(&parent).await?;
        Ok(Some(parent))
    }

    /// The saved work needs the commit that it was made on.
    async fn restore(
        &self,
        lease: Lease,
        parent: &Summary,
        changes: &Changes,
    ) -> Result<(Target, SpareOrder)> {
        let commit = parent.commit.as_ref().and_then(|commit| commit.parse().ok());
        let checked_out = self.clone_at(lease, commit.as_ref(), parent.branch.as_deref()).await?;

        let (workspace, bundle) = (self.files.folder.workspace(), self.records.of(parent).bundle());
        let restored = workspace.restore(&bundle, &changes.refs, self.file_owner).await;
        restored.context("cannot restore the parent's work")?;
        Ok(checked_out)
    }

    async fn clone_at(
        &self,
        lease: Lease,
        commit: Option<&GitRef>,
        branch: Option<&str>,
    ) -> Result<(Target, SpareOrder)> {
        let wanted = commit.or(self.summary.git_ref.as_ref());
        let checkout =
            Checkout { wanted, branch, owner: self.file_owner, submodules: self.submodules };
        lease.check_out(&self.files.folder.workspace(), checkout).await
    }

    async fn fill_runa(&self, parent: Option<&Summary>) -> std::io::Result<()> {
        let inherited = parent.map(|parent| self.records.of(parent).runa());
        let file_owner = self.file_owner;
        let filling = self.files.write(move |record| {
            if let Some(inherited) = inherited {
                tree::copy_into(&inherited, &record.runa())?;
            }
            if let Some((uid, gid)) = file_owner {
                tree::chown(&record.runa(), uid, gid)?;
            }
            Ok(())
        });
        filling.await
    }
}

fn changes_of(summary: &Summary) -> Option<&Changes> {
    Some(&summary.result.as_ref()?.changes)
}
