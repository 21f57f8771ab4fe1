//! Fills the clone and `runa/`. A session starts from the first of these that it has:
//!
//! 1. the work of its task's last session that ran;
//! 2. what its parent handed over;
//! 3. the newest commit, with its predecessors' work merged in.

use agentd_config::Config;
use agentd_core::mask::Masker;
use agentd_core::names::{GitRef, ProfileName};
use agentd_core::summary::{Changes, KeptCheckout, PROPOSAL_FILE, SavedRef, Summary};
use agentd_core::task::{Conflict, Handover};
use agentd_git::{Checkout, Lease, SpareOrder, StoredWork, Target};
use agentd_host::{overlay, tree};
use anyhow::{Context, Result};

use super::files::SessionFiles;
use super::inheritance;
use crate::live::Live;
use crate::session::ports::StartingPoint;
use crate::store::ledger::{Ledger, TaskIndex};
use crate::store::records::Records;
use crate::store::state_dir::StateDir;

pub struct CheckOut<'a> {
    pub summary: &'a Summary,
    pub submodules: bool,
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
}

impl CheckOut<'_> {
    pub async fn run(&self, lease: Lease) -> Result<(StartingPoint, SpareOrder)> {
        let earlier = self.earlier_session().await?;
        if !lease.is_warm() {
            self.live.report(format!("cloning {}", self.summary.repo_url));
        }
        self.inherit_runa(earlier.as_ref()).await.context("cannot set up runa/")?;

        let task = &self.summary.task;
        let mut start = StartingPoint { wake: task.wake.clone(), ..StartingPoint::default() };
        let (target, spare_order) = match (&earlier, &task.handover) {
            (Some(earlier), _) => self.carry_on(lease, earlier).await?,
            (None, Some(handover)) => self.take_over(lease, handover).await?,
            (None, None) => {
                let checked_out = self.clone_at(lease, Base::default()).await?;
                self.merge_predecessors(&mut start).await?;
                checked_out
            }
        };

        if let Some((uid, gid)) = self.file_owner {
            if earlier.is_some() || task.handover.is_some() || !start.merged.is_empty() {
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

    async fn carry_on(&self, lease: Lease, earlier: &Summary) -> Result<(Target, SpareOrder)> {
        let changes = changes_of(earlier).cloned().unwrap_or_default();
        // Without any work the newest commit serves best, but a child's must fit its parent's.
        if changes.is_empty() && self.summary.task.handover.is_none() {
            return self.clone_at(lease, Base::default()).await;
        }

        let (commit, branch) = (earlier.commit.as_deref(), earlier.branch.as_deref());
        let checked_out = self.clone_at(lease, Base { commit, branch, lender: None }).await?;
        let workspace = self.files.folder.workspace();
        if !changes.refs.is_empty() {
            let restored =
                workspace.restore(&self.records.of(earlier).bundle(), &changes.refs).await;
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

    async fn take_over(&self, lease: Lease, handover: &Handover) -> Result<(Target, SpareOrder)> {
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
        };
        let checked_out = self.clone_at(lease, base).await?;

        if !refs.is_empty() {
            let bundle = self.records.of(&parent).child_bundle(handover.child);
            let restored = self.files.folder.workspace().restore(&bundle, &refs).await;
            restored.context("cannot restore the work that the parent handed over")?;
        }
        Ok(checked_out)
    }

    async fn merge_predecessors(&self, start: &mut StartingPoint) -> Result<()> {
        let mut tasks = Vec::new();
        let mut conflicts = Vec::new();
        for &task_id in &self.summary.task.after {
            let Some(other) = TaskIndex(self.ledger).last_with_work(task_id).await? else {
                continue;
            };
            let has_work = changes_of(&other)
                .is_some_and(|changes| changes.work().is_some() || changes.kept_checkout.is_some());
            if other.repo_url != self.summary.repo_url || !has_work {
                continue;
            }

            let merged = self.merge(&other).await;
            let paths =
                merged.with_context(|| format!("cannot merge the work of task {task_id}"))?;
            if !paths.is_empty() {
                conflicts.push(Conflict { task_id, title: other.task.title.clone(), paths });
            }
            tasks.push(task_id);
            start.merged.push(other.session_id);
        }

        start.conflicts = Conflict::paths_of(&conflicts);
        start.wake = Conflict::wake(&conflicts, &tasks, start.wake.take());
        Ok(())
    }

    /// Returns the paths that have conflicts, masked.
    async fn merge(&self, other: &Summary) -> Result<Vec<String>> {
        self.records.verify(other).await?;
        let Some((changes, saved)) = changes_of(other).and_then(|it| Some((it, it.work()?))) else {
            return Ok(Vec::new());
        };

        let bundle = self.records.of(other).bundle();
        let work = StoredWork::new(other, &saved.commit, bundle, &self.state.cache());
        let message = format!("Merge the work of task {}", other.task_id());
        let merged = self.files.folder.workspace().merge(&work, &message).await;
        if merged.as_ref().is_ok_and(Vec::is_empty) {
            return Ok(Vec::new());
        }

        let names = changes.credentials_found.iter().cloned().collect();
        let masker = Masker::new(&inheritance::secrets_named(&names, self.config, other).await);
        let paths = merged.map_err(|error| masked(error, &masker))?;
        Ok(paths.iter().map(|path| masker.text(&path.to_string_lossy())).collect())
    }

    async fn clone_at(&self, lease: Lease, base: Base<'_>) -> Result<(Target, SpareOrder)> {
        let commit: Option<GitRef> = base.commit.and_then(|commit| commit.parse().ok());
        let checkout = Checkout {
            wanted: commit.as_ref().or(self.summary.git_ref.as_ref()),
            branch: base.branch,
            lender: base.lender,
            owner: self.file_owner,
            submodules: self.submodules,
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

/// An error that holds no credential keeps its type.
fn masked(error: anyhow::Error, masker: &Masker) -> anyhow::Error {
    let text = format!("{error:#}");
    let masked = masker.text(&text);
    if masked == text { error } else { anyhow::Error::msg(masked) }
}
