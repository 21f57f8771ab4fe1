//! Fills the clone and `runa/`. A session starts from the first of these that it has:
//!
//! 1. the work of its task's last session that ran, unless the base has that by now;
//! 2. what its parent handed over;
//! 3. the newest commit, with its predecessors' work merged in.
//!
//! If the remote has the branch of the task's pull request, the session gets what is there too.

use agentd_config::{Config, Profile};
use agentd_core::names::{GitRef, ProfileName};
use agentd_core::publish::Unpushed;
use agentd_core::summary::{Changes, KeptCheckout, PROPOSAL_FILE, SavedRef, Summary};
use agentd_core::task::Handover;
use agentd_git::{CheckedOut, Checkout, Lease, SpareOrder};
use agentd_host::{overlay, tree};
use anyhow::{Context, Result};

use super::files::SessionFiles;
use super::merging::Merging;
use crate::live::Live;
use crate::session::ports::StartingPoint;
use crate::store::ledger::Ledger;
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

pub struct CheckOut<'a> {
    pub summary: &'a Summary,
    pub profile: &'a Profile,
    pub file_owner: Option<(u32, u32)>,
    pub files: &'a SessionFiles,
    pub state: &'a StateDir,
    pub records: &'a Records,
    pub ledger: &'a Ledger,
    pub config: &'a Config,
    pub live: &'a Live,
}

/// The commit that saved work was made on. The default is the newest of the session's ref.
#[derive(Default)]
struct Base<'a> {
    commit: Option<&'a str>,
    branch: Option<&'a str>,
    lender: Option<&'a ProfileName>,
    pull_branch: Option<&'a str>,
}

impl CheckOut<'_> {
    pub async fn run(&self, lease: Lease) -> Result<(StartingPoint, SpareOrder)> {
        let earlier = self.earlier_session().await?;
        if !lease.is_warm() {
            self.live.report(format!("cloning {}", self.summary.repo_url));
        }
        self.inherit_runa(earlier.as_ref()).await.context("cannot set up runa/")?;

        let task = &self.summary.task;
        let unpushed = self.unpushed(earlier.as_ref()).await?;
        let CheckedOut { target, pull_branch, spare_order } = match (&earlier, &task.handover) {
            (Some(earlier), _) if task.is_merged_since(&earlier.task) => {
                self.clone_at(lease, Base::default()).await?
            }
            (Some(earlier), _) => self.carry_on(lease, earlier, unpushed).await?,
            (None, Some(handover)) => self.take_over(lease, handover).await?,
            (None, None) => self.clone_at(lease, self.newest()).await?,
        };

        let Self { summary, files, state, records, ledger, config, .. } = *self;
        let merging = Merging { summary, files, state, records, ledger, config };
        let is_first = earlier.is_none() && task.handover.is_none();
        let start = match pull_branch.as_ref().zip(unpushed) {
            Some((pull, unpushed)) => merging.pull_branch(pull, unpushed, earlier.as_ref()).await?,
            None if is_first => merging.predecessors().await?,
            None => StartingPoint { wake: task.wake.clone(), ..StartingPoint::default() },
        };

        if let Some((uid, gid)) = self.file_owner {
            if !is_first || pull_branch.is_some() || !start.merged.is_empty() {
                self.files.folder.workspace().chown(uid, gid).await?;
            }
            let chown = self.files.write(move |record| tree::chown(&record.runa(), uid, gid));
            chown.await.context("cannot set up runa/")?;
        }
        Ok((StartingPoint { commit: target.commit, branch: target.branch, ..start }, spare_order))
    }

    /// The session whose work this one carries on.
    async fn earlier_session(&self) -> Result<Option<Summary>> {
        let Some((id, parent)) = self.ledger.lineage(self.summary.parent).await?.pop() else {
            return Ok(None);
        };
        let parent = parent.with_context(|| format!("the record of the parent, {id}, is gone"))?;
        self.records.verify(&parent).await?;
        Ok(parent.was_prepared().then_some(parent))
    }

    /// `None` unless the work becomes a pull request.
    async fn unpushed(&self, earlier: Option<&Summary>) -> Result<Option<Unpushed>> {
        let Some(branch) = &self.summary.task.pull_branch else { return Ok(None) };
        let Some(earlier) = earlier else { return Ok(Some(Unpushed::Nothing)) };
        let publication = self.ledger.get(earlier.session_id).await?.and_then(|it| it.publication);
        Ok(Some(Unpushed::of(earlier, publication.as_ref(), branch)))
    }

    fn newest(&self) -> Base<'_> {
        Base { pull_branch: self.summary.task.pull_branch.as_deref(), ..Base::default() }
    }

    async fn carry_on(
        &self,
        lease: Lease,
        earlier: &Summary,
        unpushed: Option<Unpushed>,
    ) -> Result<CheckedOut> {
        let mut changes = changes_of(earlier).cloned().unwrap_or_default();
        // Without any work the newest commit serves best, but a child's must fit its parent's.
        if changes.is_empty() && self.summary.task.handover.is_none() {
            return self.clone_at(lease, self.newest()).await;
        }

        let (commit, branch) = (earlier.commit.as_deref(), earlier.branch.as_deref());
        // A kept checkout would overwrite what is merged, and git must not run in it.
        let pull_branch = self.newest().pull_branch.filter(|_| changes.kept_checkout.is_none());
        let base = Base { commit, branch, lender: None, pull_branch };
        let checked_out = self.clone_at(lease, base).await?;

        if let Some(first) = changes.refs.first_mut() {
            let may_be_pushed = unpushed.is_some_and(|it| it != Unpushed::Draft);
            first.snapshot &= !may_be_pushed && checked_out.pull_branch.is_none();

            let (workspace, record) = (self.files.folder.workspace(), self.records.of(earlier));
            let restored = workspace.restore(&record.bundle(), &changes.refs).await;
            restored.context("cannot restore the parent's work")?;
        }

        if let Some(kept) = &changes.kept_checkout {
            self.restore_kept(kept).await.with_context(|| {
                format!("cannot restore {}; move it away to go on without it", kept.path)
            })?;
        }
        Ok(checked_out)
    }

    async fn restore_kept(&self, kept: &KeptCheckout) -> Result<()> {
        if agentd_git::is_restorable(kept)? {
            return self.files.folder.workspace().restore_kept(kept).await;
        }

        let path = &kept.path;
        self.live.report(format!("warning: going on without the work that is gone from {path}"));
        Ok(())
    }

    async fn take_over(&self, lease: Lease, handover: &Handover) -> Result<CheckedOut> {
        let id = handover.session_id;
        let parent = self.ledger.get(id).await?.map(|entry| entry.summary);
        let parent = parent.with_context(|| format!("the record of the parent, {id}, is gone"))?;
        if parent.seal.is_some() {
            self.records.verify(&parent).await?;
        }

        // The parent's other branches are there to look at. Its stashes stay its own.
        let handed = handover.changes.refs.iter().filter(|it| !it.source.starts_with("stash"));
        let for_child =
            |it: &SavedRef| SavedRef { snapshot: false, set_aside: !it.checked_out, ..it.clone() };
        let refs: Vec<_> = handed.map(for_child).collect();

        // A branch that the parent has moved and left must not move under the child's files.
        let is_left = |branch: &&str| {
            refs.iter().any(|it| it.set_aside && it.source == format!("refs/heads/{branch}"))
        };
        let base = Base {
            commit: handover.commit.as_deref(),
            branch: handover.branch.as_deref().filter(|branch| !is_left(branch)),
            lender: Some(&parent.profile),
            pull_branch: None,
        };
        let checked_out = self.clone_at(lease, base).await?;

        if !refs.is_empty() {
            let bundle = self.records.of(&parent).child_bundle(handover.child);
            let restored = self.files.folder.workspace().restore(&bundle, &refs).await;
            restored.context("cannot restore the work that the parent handed over")?;
        }
        Ok(checked_out)
    }

    async fn clone_at(&self, lease: Lease, base: Base<'_>) -> Result<CheckedOut> {
        let commit: Option<GitRef> = base.commit.and_then(|commit| commit.parse().ok());
        let checkout = Checkout {
            wanted: commit.as_ref().or(self.summary.git_ref.as_ref()),
            branch: base.branch,
            lender: base.lender,
            pull_branch: base.pull_branch,
            author: self.profile.author.as_ref(),
            owner: self.file_owner,
            submodules: self.profile.submodules,
        };
        lease.check_out(&self.files.folder.workspace(), checkout).await
    }

    async fn inherit_runa(&self, earlier: Option<&Summary>) -> std::io::Result<()> {
        let Some(earlier) = earlier else { return Ok(()) };
        let inherited = self.records.of(earlier).runa();
        let kept = changes_of(earlier).and_then(|changes| changes.kept_checkout.as_ref());
        let misplaced = kept.and_then(agentd_git::misplaced_runa);
        let is_proposal_used = earlier.has_succeeded();

        let copying = self.files.write(move |record| {
            tree::copy_into(&inherited, &record.runa())?;
            if let Some(more) = misplaced {
                overlay::copy_over(&more, &record.runa(), |_| true)?;
            }
            if is_proposal_used {
                tree::remove(&record.runa().join(PROPOSAL_FILE))?;
            }
            Ok(())
        });
        copying.await
    }
}

fn changes_of(summary: &Summary) -> Option<&Changes> {
    Some(&summary.result.as_ref()?.changes)
}
