//! One run's use of the cache.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::names::{GitRef, ProfileName};
use agentd_core::repo::Author;
use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::entry::Entry;
use super::folder::{MIRROR, folder_name, mirror_in, new_draft_in};
use crate::away::Away;
use crate::checkout::{extras, files};
use crate::layout::{Layout, remove_folder};
use crate::mirror::Mirror;
use crate::origin::{Description, Origin};
use crate::overtaken::Overtaken;
use crate::pull_branch::PullBranch;
use crate::push::Push;
use crate::refs::{Choice, Refs, Target};
use crate::remote::Remote;
use crate::shortage::Shortage;
use crate::trial;
use crate::workspace::Workspace;

/// How long a session has the machine to itself before the next one's spare is made.
const HEAD_START: Duration = Duration::from_secs(3);

pub struct Lease {
    entry: Arc<Entry>,
    profile: ProfileName,
    remote: Remote,
}

/// What a run wants of its clone.
pub struct Checkout<'a> {
    pub wanted: Option<&'a GitRef>,
    /// The local branch for a `wanted` that is a commit id.
    pub branch: Option<&'a str>,
    /// The profile whose mirror has that commit, in case the remote has dropped it.
    pub lender: Option<&'a ProfileName>,
    /// If the remote has this branch, the clone is made for a follow-up on it.
    pub pull_branch: Option<&'a str>,
    pub author: Option<&'a Author>,
    pub owner: Option<(u32, u32)>,
    pub submodules: bool,
}

pub struct CheckedOut {
    pub target: Target,
    /// For [`Workspace::catch_up`].
    pub pull_branch: Option<PullBranch>,
    pub spare_order: SpareOrder,
}

/// Dropping this has the spare made at once.
pub struct SpareOrder {
    _order: oneshot::Sender<()>,
}

impl Lease {
    pub(super) fn new(entry: Arc<Entry>, profile: ProfileName, remote: Remote) -> Self {
        entry.begin_lease();
        Self { entry, profile, remote }
    }

    /// Gives `workspace` its folders at once, so that a container can mount them while
    /// [`Self::check_out`] runs. They are a spare's, if there is one.
    pub async fn claim(&self, workspace: &Workspace) -> Result<()> {
        self.entry.spares.take(&workspace.layout).await.context("cannot create the clone's folder")
    }

    /// Whether the repository has been fetched before.
    pub fn is_warm(&self) -> bool {
        self.entry.folder.join(MIRROR).exists()
    }

    /// Asks the remote which commit `wanted` is now.
    pub async fn resolve(&self, wanted: Option<&GitRef>) -> Result<Target> {
        Ok(self.fetch_origin(wanted, None).await?.target)
    }

    /// Makes the claimed workspace a fresh clone, and orders the next spare.
    pub async fn check_out(
        self,
        workspace: &Workspace,
        checkout: Checkout<'_>,
    ) -> Result<CheckedOut> {
        let layout = &workspace.layout;
        let (description, pull_branch) = self.check_out_files(layout, &checkout).await?;

        let has_extras =
            extras::fetch(layout, &description, &self.remote, checkout.submodules).await?;
        if has_extras || checkout.owner.is_some() {
            files::restamp(layout, checkout.owner).await?;
        }

        let target = description.origin.target.clone();
        Ok(CheckedOut { target, pull_branch, spare_order: self.order_spare(description.origin) })
    }

    /// Pushes `commit` out of `bundle` to `branch`, unless that has it already. `base` is what the
    /// bundle builds on. The error is [`crate::Overtaken`] if only force would do.
    pub async fn publish(
        &self,
        bundle: &Path,
        base: Option<&GitRef>,
        commit: &str,
        branch: &str,
    ) -> Result<()> {
        let push = Push { remote: &self.remote, bundle, commit, branch };
        let mut refs = self.fetch_origin(base, None).await?.refs;
        loop {
            let scratch = new_draft_in(&self.entry.folder);
            let mirror = self.entry.mirror.read().await;
            let pushed = push.run(&mirror, &scratch, refs.head_of(branch)).await;
            drop(mirror);
            let _ = remove_folder(&scratch).await;

            match &pushed {
                Err(error) if !error.is::<Away>() && !error.is::<Overtaken>() => {}
                _ => return pushed,
            }
            // The remote may have refused because someone else has just pushed.
            let now = self.fetch_refs().await?;
            if now.head_of(branch) == refs.head_of(branch) {
                return pushed;
            }
            refs = now;
        }
    }

    /// The paths in which the remote's `branch` and `base` conflict. None if either is missing.
    pub async fn conflicts(&self, branch: &str, base: &str) -> Result<Vec<String>> {
        Ok(self.conflicts_of(&[branch], base).await?.concat())
    }

    /// [`Self::conflicts`] for each of `branches`, in their order, after one fetch.
    pub async fn conflicts_of(&self, branches: &[&str], base: &str) -> Result<Vec<Vec<String>>> {
        let refs = self.fetch_refs().await?;
        let Some(base) = refs.head_of(base) else { return Ok(vec![Vec::new(); branches.len()]) };
        let heads: Vec<_> = branches.iter().map(|branch| refs.head_of(branch)).collect();

        let mirror = self.entry.mirror.read().await;
        trial::conflicts(&mirror, &new_draft_in(&self.entry.folder), &heads, base).await
    }

    /// Tries a second time after a repair of the mirror.
    async fn check_out_files(
        &self,
        layout: &Layout,
        checkout: &Checkout<'_>,
    ) -> Result<(Description, Option<PullBranch>)> {
        let mut is_last_try = false;
        loop {
            let mut origin = self.fetch_origin(checkout.wanted, checkout.lender).await?;
            if let Some(branch) = checkout.branch {
                origin.target.branch = Some(branch.to_owned());
            }
            origin.author = checkout.author.cloned();

            let mirror = self.entry.mirror.read().await;
            let checked_out = async {
                let pull_branch = self.move_to_fork(&mut origin, checkout, &mirror).await?;
                Ok((files::check_out(layout, &mirror, &origin).await?, pull_branch))
            };
            match checked_out.await {
                Err(error) if !is_last_try && Shortage::of(&error).is_none() => drop(mirror),
                result => return result,
            }

            // The second try follows even if this finds no damage: another run may have been first.
            self.entry.mirror.write().await.repair(&self.remote).await?;
            is_last_try = true;
        }
    }

    /// Does nothing unless the clone is for a follow-up.
    async fn move_to_fork(
        &self,
        origin: &mut Origin,
        checkout: &Checkout<'_>,
        mirror: &Mirror,
    ) -> Result<Option<PullBranch>> {
        let Some(name) = checkout.pull_branch else { return Ok(None) };
        // Only a session that carries work on asks for a commit on a branch.
        let earlier_fork = checkout.branch.and(origin.target.commit.as_deref());
        let scratch = new_draft_in(&self.entry.folder);
        let found = PullBranch::find(name, origin, earlier_fork, mirror, &scratch).await?;

        if let Some(fork) = found.as_ref().and_then(|it| it.fork.clone()) {
            self.entry.note_start(&fork);
            origin.target.commit = Some(fork);
        }
        Ok(found)
    }

    fn order_spare(self, origin: Origin) -> SpareOrder {
        let (order, dropped) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(HEAD_START, dropped).await;
            let entry = Arc::clone(&self.entry);
            drop(self);

            // The session's clients hear of its end first.
            tokio::time::sleep(Duration::from_millis(10)).await;
            entry.restock(origin).await;
        });
        SpareOrder { _order: order }
    }

    /// Finds out what `wanted` is now, and makes sure that the mirror has it.
    async fn fetch_origin(
        &self,
        wanted: Option<&GitRef>,
        lender: Option<&ProfileName>,
    ) -> Result<Origin> {
        let advertised = self.entry.list_refs(&self.remote).await?;
        // A wrong name fails before anything is fetched.
        advertised.choose(wanted)?;
        let refs = self.update_mirror(advertised).await?;

        let target = match refs.choose(wanted)? {
            Choice::Found(target) => target,
            Choice::Other(name) => {
                let mirror = self.entry.mirror.write().await;
                if let Some(lender) = lender {
                    let folder =
                        self.entry.folder.with_file_name(folder_name(lender, &self.remote.url));
                    // Failing that, the remote is asked.
                    let _ = mirror.borrow_from(&mirror_in(&folder), &name).await;
                }
                let commit = mirror.find(&self.remote, &name).await?;
                Target { commit: Some(commit), branch: None }
            }
        };
        if let Some(commit) = &target.commit {
            self.entry.note_start(commit);
        }
        let (profile, url) = (self.profile.clone(), self.remote.url.clone());
        Ok(Origin { profile, url, refs, target, author: None })
    }

    async fn fetch_refs(&self) -> Result<Refs> {
        self.update_mirror(self.entry.list_refs(&self.remote).await?).await
    }

    /// Returns the refs that the mirror then has.
    async fn update_mirror(&self, advertised: Refs) -> Result<Refs> {
        let known = self.entry.mirror.read().await.refs();
        if known.is_some_and(|known| known.same_history(&advertised)) {
            return Ok(advertised);
        }

        let mirror = self.entry.mirror.write().await;
        mirror.update(&self.remote, &advertised).await?;

        // The remote may have moved again since it was asked.
        let mut ids = mirror.refs().context("the mirror lost its refs")?.ids;
        if let Some(head) = advertised.ids.get("HEAD") {
            ids.insert("HEAD".into(), head.clone());
        }
        Ok(Refs { ids, ..advertised })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.entry.end_lease();
    }
}
