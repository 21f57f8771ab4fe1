//! Reads a clone, and makes commits of all the work in it.

use std::path::Path;
use std::sync::Arc;

use agentd_core::publish::Unfinished;
use agentd_core::repo::session_git::{FAILURE_FILE, IGNORE_FILE, MAX_RULES_BYTES};
use agentd_core::text::printable;
use agentd_host::{blocking, file};
use anyhow::{Context, Result};

use super::commits::{self, Commits, Tip, Tips};
use super::context::SaveContext;
use super::git_folder::{self, GitFolder};
use super::leavings::Leavings;
use super::limits::TIME_LIMIT;
use super::linked;
use super::omissions::Omissions;
use super::request::Scope;
use super::snapshot::{self, Parent, Snapshot};
use super::source::Access;
use super::work_tree::WorkTree;
use crate::command::Git;
use crate::index::Index;
use crate::layout::Layout;

const MAX_FAILURE_BYTES: u64 = 8192;

/// A running session's git may take a file away just before it is read.
const MORE_LIVE_TRIES: usize = 2;

pub struct Gather<'a> {
    pub layout: &'a Layout,
    pub access: &'a Access,
    pub scope: &'a Scope,
}

impl Gather<'_> {
    /// The commits are in the context's scratch folder.
    pub async fn run(&self, omissions: &mut Omissions) -> Result<(SaveContext, Tips)> {
        if matches!(self.access, Access::Live(_)) {
            for _ in 0..MORE_LIVE_TRIES {
                let mut noted = Omissions::default();
                if let Ok(gathered) = self.attempt(&mut noted).await
                    && !noted.has_failed
                {
                    omissions.merge(noted);
                    return Ok(gathered);
                }
            }
        }
        self.attempt(omissions).await
    }

    async fn attempt(&self, omissions: &mut Omissions) -> Result<(SaveContext, Tips)> {
        let (top, start) = self.open(omissions).await.context("cannot read how the clone began")?;

        let mut tips = self.main_tree(&top, start, omissions).await?;
        save_linked_worktrees(&top, &mut tips, self.scope, omissions).await;
        Ok((top.context, tips))
    }

    /// Returns the main working tree, and its index as it was before the session.
    pub async fn open(&self, omissions: &mut Omissions) -> Result<(WorkTree, Arc<Index>)> {
        let outer_rules = read_notes(&self.scope.notes, omissions).unwrap_or_else(|error| {
            omissions.fail("the session's ignore rules are not known", &error);
            Vec::new()
        });

        let read_start = Index::read(Git::bounded(&self.layout.base(), 0, TIME_LIMIT));
        let (layout, access, budget) =
            (self.layout.clone(), self.access.clone(), self.scope.budget);
        let read_clone = blocking(move || {
            let context = SaveContext::set_up(layout, access, outer_rules, budget)?;
            let folder = git_folder::read(&context);
            anyhow::Ok((context, folder))
        });
        let (clone, start) = tokio::join!(read_clone, read_start);
        let (context, folder) = clone?;
        let start = start?;

        let mut folder = folder.unwrap_or_else(|error| {
            omissions.fail("the clone's .git cannot be read", &error);
            GitFolder::default()
        });
        omissions.merge(std::mem::take(&mut folder.omissions));
        Ok((WorkTree::top(context, folder), start))
    }

    /// Saves the commits and the uncommitted changes, and each even if the other fails.
    async fn main_tree(
        &self,
        top: &WorkTree,
        start: Arc<Index>,
        omissions: &mut Omissions,
    ) -> Result<Tips> {
        let context = &top.context;
        let leavings = Leavings::load(self.layout)?.unwrap_or_default();
        let import = async {
            let taken = &self.scope.taken;
            let imported = commits::import(context, &top.git_folder, taken, &leavings.refs).await;
            let commits = imported.unwrap_or_else(|error| {
                omissions.fail("the commits could not be saved", &error);
                Commits::none(&context.origin)
            });
            let parent = Parent::look_up(context, commits.head.commit.as_deref()).await;
            (commits, parent)
        };
        let ((commits, parent), files) = if leavings.has_files() {
            let (commits, parent) = import.await;
            let leavings = leavings.uncommitted(context, commits.head.commit.as_deref()).await?;
            ((commits, parent), read_files(top, start, Some(&leavings)).await)
        } else {
            tokio::join!(import, read_files(top, start, None))
        };

        let Commits { head, others } = commits;
        let mut tips = Tips { head: None, others, unfinished: None };
        let uncommitted = match files {
            Ok((snapshot, unfinished)) => {
                omissions.merge(snapshot.omissions);
                tips.unfinished = unfinished;
                snapshot::commit(context, snapshot.tree, parent?, &self.scope.message).await?
            }
            Err(error) => {
                omissions.fail("the uncommitted changes could not be saved", &error);
                None
            }
        };

        if let Some(commit) = uncommitted {
            tips.head = Some(Tip::snapshot(head.source, commit));
        } else if let Some(commit) = head.commit
            && commits::is_work(&context.origin, self.scope, &commit)
        {
            tips.head = Some(Tip::new(head.source, &commit));
        }
        Ok(tips)
    }
}

/// Returns the ignore rules that init has noted in `folder`.
fn read_notes(folder: &Path, omissions: &mut Omissions) -> Result<Vec<u8>> {
    let read = |name: &str, max_bytes: u64| {
        let note = file::optional(file::open_regular(&folder.join(name)))?;
        note.map(|note| file::read_at_most(note, max_bytes)).transpose()
    };

    if let Some(failure) = read(FAILURE_FILE, MAX_FAILURE_BYTES)? {
        let failure = String::from_utf8_lossy(&failure);
        let reason = format!("the session's git failed at the end: {}", printable(&failure));
        omissions.keep_checkout(&reason);
    }
    Ok(read(IGNORE_FILE, MAX_RULES_BYTES)?.unwrap_or_default())
}

/// What the session's index for the main working tree lists.
pub async fn tracked_in(top: &WorkTree, start: &Arc<Index>) -> Result<Arc<Index>> {
    match &top.git_folder.main.index {
        Some(index) => top.context.read_index(index).await,
        None => Ok(Arc::clone(start)),
    }
}

async fn read_files(
    top: &WorkTree,
    start: Arc<Index>,
    leavings: Option<&Leavings>,
) -> Result<(Snapshot, Option<Unfinished>)> {
    let tracked = tracked_in(top, &start).await?;
    let unfinished = snapshot::unfinished(&top.git_folder.main, &tracked);

    let snapshot = Snapshot::take(top, &start, tracked, leavings).await?;
    Ok((snapshot, unfinished))
}

async fn save_linked_worktrees(
    top: &WorkTree,
    tips: &mut Tips,
    scope: &Scope,
    omissions: &mut Omissions,
) {
    let mut under_way = Vec::new();
    for worktree in &top.git_folder.worktrees {
        match linked::save(top, worktree, &scope.message, &mut tips.others, omissions).await {
            Ok(unfinished) => under_way.push((&worktree.branch, unfinished)),
            Err(error) => omissions.fail("a worktree could not be saved", &error),
        }
    }

    tips.others.sort_by_key(|tip| scope.taken.sets_aside(&tip.source, &tip.commit));

    // A conflict in a worktree matters only if that worktree's work is the one to be pushed.
    if let Some(first) = tips.head.as_ref().or(tips.others.first())
        && let Some((_, unfinished)) = under_way.iter().find(|(branch, _)| **branch == first.source)
    {
        tips.unfinished = tips.unfinished.or(*unfinished);
    }
}
