//! A save from start to end.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use agentd_core::names::{GitRef, SessionId};
use agentd_core::publish::Unfinished;
use agentd_core::repo::session_git::{FAILURE_FILE, IGNORE_FILE, MAX_RULES_BYTES};
use agentd_core::summary::{Changes, SavedRef};
use agentd_core::text::printable;
use agentd_host::{blocking, file};
use anyhow::{Context, Result, anyhow};

use super::commits::{self, Commits, Tip};
use super::context::SaveContext;
use super::git_folder::{self, GitFolder, TreeState};
use super::limits::TIME_LIMIT;
use super::omissions::Omissions;
use super::request::{SaveRequest, Saved};
use super::snapshot::{self, Parent, Snapshot};
use super::work_tree::WorkTree;
use super::{export, linked};
use crate::command::Git;
use crate::index::Index;
use crate::layout::{Layout, remove_folder};

const MAX_FAILURE_BYTES: u64 = 8192;

/// What has reached the bundle.
#[derive(Default)]
struct Work {
    changes: Changes,
    adds_conflict_markers: bool,
}

pub async fn save(layout: &Layout, request: &SaveRequest) -> Saved {
    let mut omissions = Omissions::default();
    let attempt = tokio::time::timeout(TIME_LIMIT, save_work(layout, request, &mut omissions));
    let result = match attempt.await {
        Ok(result) => result,
        Err(_) => Err(anyhow!("it took more than {} s", TIME_LIMIT.as_secs())),
    };
    let Work { changes, adds_conflict_markers } = result.unwrap_or_else(|error| {
        omissions.fail("the work could not be saved", &error);
        Work::default()
    });

    if changes.refs.is_empty() {
        for file in [&request.patch, &request.other_patch, &request.bundle] {
            let _ = fs::remove_file(file);
        }
    }
    // It may be what has filled the disk, on which the record has yet to be sealed.
    let _ = remove_folder(&layout.scratch()).await;

    let Omissions { left_out, reasons_to_keep, shortage } = omissions;
    Saved { changes, left_out, reasons_to_keep, shortage, adds_conflict_markers }
}

async fn save_work(
    layout: &Layout,
    request: &SaveRequest,
    omissions: &mut Omissions,
) -> Result<Work> {
    let outer_rules = read_notes(&request.notes, omissions).unwrap_or_else(|error| {
        omissions.fail("the session's ignore rules are not known", &error);
        Vec::new()
    });
    let (top, start) = open(layout, outer_rules, request.budget, omissions)
        .await
        .context("cannot read how the clone began")?;

    let mut tips = save_main_tree(&top, start, request.session_id, omissions).await?;
    save_linked_worktrees(&top, &mut tips, request.session_id, omissions).await;

    let mut changes = Changes { unfinished: tips.unfinished, ..Changes::default() };
    changes.refs = name_refs(request, tips);
    if changes.refs.is_empty() {
        return Ok(Work { changes, adds_conflict_markers: false });
    }

    let exported = export::write(&top.context, request, &changes.refs).await?;
    changes.files = exported.files;
    changes.credentials_found = exported.credentials_found;
    Ok(Work { changes, adds_conflict_markers: exported.adds_conflict_markers })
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

/// Returns the main working tree, and its index as it was before the session.
async fn open(
    layout: &Layout,
    outer_rules: Vec<u8>,
    budget: u64,
    omissions: &mut Omissions,
) -> Result<(WorkTree, Arc<Index>)> {
    let read_start = Index::read(Git::bounded(&layout.base(), 0, TIME_LIMIT));
    let layout = layout.clone();
    let read_clone = blocking(move || {
        let context = SaveContext::set_up(layout, outer_rules, budget)?;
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

/// The commits that go into the bundle.
struct Tips {
    /// The checked-out work, if there is any.
    head: Option<Tip>,
    others: Vec<Tip>,
    unfinished: Option<Unfinished>,
}

/// Saves the commits and the uncommitted changes side by side, and each even if the other fails.
async fn save_main_tree(
    top: &WorkTree,
    start: Arc<Index>,
    id: SessionId,
    omissions: &mut Omissions,
) -> Result<Tips> {
    let context = &top.context;
    let import = async {
        let commits = commits::import(context, &top.git_folder).await.unwrap_or_else(|error| {
            omissions.fail("the commits could not be saved", &error);
            Commits::none(&context.origin)
        });
        let parent = Parent::look_up(context, commits.head.commit.as_deref()).await;
        (commits, parent)
    };
    let ((commits, parent), files) =
        tokio::join!(import, read_files(top, &top.git_folder.main, start));

    let Commits { head, others } = commits;
    let mut tips = Tips { head: None, others, unfinished: None };
    let uncommitted = match files {
        Ok((snapshot, unfinished)) => {
            omissions.merge(snapshot.omissions);
            tips.unfinished = unfinished;
            snapshot::commit(context, snapshot.tree, parent?, id).await?
        }
        Err(error) => {
            omissions.fail("the uncommitted changes could not be saved", &error);
            None
        }
    };

    if let Some(commit) = uncommitted {
        tips.head = Some(Tip { source: head.source, commit, is_snapshot: true });
    } else if let Some(commit) = head.commit
        && !commits::is_known(&context.origin, &commit)
    {
        tips.head = Some(Tip { source: head.source, commit, is_snapshot: false });
    }
    Ok(tips)
}

async fn read_files(
    top: &WorkTree,
    state: &TreeState,
    start: Arc<Index>,
) -> Result<(Snapshot, Option<Unfinished>)> {
    let tracked = match &state.index {
        Some(index) => top.context.read_index(index).await?,
        None => Arc::clone(&start),
    };
    let unfinished = snapshot::unfinished(state, &tracked);

    let snapshot = Snapshot::take(top, &start, tracked).await?;
    Ok((snapshot, unfinished))
}

async fn save_linked_worktrees(
    top: &WorkTree,
    tips: &mut Tips,
    id: SessionId,
    omissions: &mut Omissions,
) {
    let mut under_way = Vec::new();
    for worktree in &top.git_folder.worktrees {
        match linked::save(top, worktree, id, &mut tips.others, omissions).await {
            Ok(unfinished) => under_way.push((&worktree.branch, unfinished)),
            Err(error) => omissions.fail("a worktree could not be saved", &error),
        }
    }

    // A conflict in a worktree matters only if that worktree's work is the one to be pushed.
    if let Some(first) = tips.head.as_ref().or(tips.others.first())
        && let Some((_, unfinished)) = under_way.iter().find(|(branch, _)| **branch == first.source)
    {
        tips.unfinished = tips.unfinished.or(*unfinished);
    }
}

fn name_refs(request: &SaveRequest, Tips { head, others, .. }: Tips) -> Vec<SavedRef> {
    let has_head = head.is_some();
    let mut refs = Vec::new();
    for (index, tip) in head.into_iter().chain(others).enumerate() {
        // A masked name is still a valid one.
        let source =
            request.masker.text(&tip.source).replace("[masked:", "masked-").replace(']', "");
        refs.push(SavedRef {
            name: branch_name(request.session_id, index, &source),
            commit: tip.commit,
            source,
            checked_out: index == 0 && has_head,
            snapshot: tip.is_snapshot,
        });
    }
    refs
}

/// The first is `agentd/ID`: the checked-out work, or failing that the first other.
fn branch_name(id: SessionId, index: usize, source: &str) -> String {
    if index == 0 {
        return format!("agentd/{id}");
    }

    let short = source.trim_start_matches("refs/heads/");
    let suffix = short.replace("@{", "-").replace('}', "").replace('/', "-");
    let name = format!("agentd/{id}-{index}-{suffix}");
    if name.parse::<GitRef>().is_ok() { name } else { format!("agentd/{id}-{index}") }
}
