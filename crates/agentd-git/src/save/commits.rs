//! Copies the session's own commits out of its object files, and has git verify every one.

use std::collections::{BTreeMap, HashSet};

use agentd_core::publish::{TakenRefs, Unfinished};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::context::SaveContext;
use super::git_folder::{GitFolder, checked_name};
use super::request::Scope;
use crate::origin::Origin;
use crate::refs::is_object_id;

const MAX_REFS: usize = 1000;

/// The commits that go into the bundle.
#[derive(Serialize, Deserialize)]
pub struct Tips {
    /// The checked-out work, if there is any.
    pub head: Option<Tip>,
    pub others: Vec<Tip>,
    pub unfinished: Option<Unfinished>,
}

#[derive(Serialize, Deserialize)]
pub struct Tip {
    pub source: String,
    pub commit: String,
    /// Whether the commit is ours, made of what the session had not committed.
    pub is_snapshot: bool,
}

impl Tip {
    pub fn new(source: String, commit: &str) -> Self {
        Self { source, commit: commit.to_owned(), is_snapshot: false }
    }

    pub fn snapshot(source: String, commit: String) -> Self {
        Self { source, commit, is_snapshot: true }
    }
}

pub struct Head {
    pub source: String,
    /// `None` on a branch with no commit yet.
    pub commit: Option<String>,
}

pub struct Commits {
    pub head: Head,
    /// Branches, tags, commits that were left behind, and stashes, in that order. Each has commits
    /// that neither the remote nor `head` has. Then other tasks' branches, merged or not.
    pub others: Vec<Tip>,
}

impl Commits {
    /// As if the session had not used git.
    pub fn none(Origin { target, .. }: &Origin) -> Self {
        let source =
            target.branch.as_ref().map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"));
        Self { head: Head { source, commit: target.commit.clone() }, others: Vec::new() }
    }
}

fn known(origin: &Origin) -> impl Iterator<Item = &String> {
    let refs = origin.refs.ids.iter().filter(|(name, _)| *name != "HEAD");
    refs.map(|(_, id)| id).chain(&origin.target.commit)
}

/// Whether having the commit `id` checked out is work. Where a ref of the remote pointed at the
/// start, only the task's own is.
pub fn is_work(origin: &Origin, scope: &Scope, id: &String) -> bool {
    let pushed = scope.pull_branch.as_ref().and_then(|branch| origin.refs.head_of(branch));
    if [pushed, scope.handed_over.as_ref()].contains(&Some(id)) {
        return origin.target.commit.as_ref() != Some(id);
    }
    known(origin).all(|known| known != id)
}

/// The refs in `no_work` are left out while they have these values.
pub async fn import(
    context: &SaveContext,
    folder: &GitFolder,
    taken: &TakenRefs,
    no_work: &BTreeMap<String, String>,
) -> Result<Commits> {
    let head = read_head(&context.origin, folder)?;
    let old: HashSet<&String> = known(&context.origin).collect();

    let mut others = all_tips(folder);
    others
        .retain(|tip| !old.contains(&tip.commit) && no_work.get(&tip.source) != Some(&tip.commit));
    let is_taken = |tip: &Tip| tip.source != head.source && taken.has(&tip.source, &tip.commit);
    others.retain(|tip| is_taken(tip) || Some(&tip.commit) != head.commit.as_ref());
    ensure!(
        others.len() <= MAX_REFS,
        "there are more than {MAX_REFS} new branches, tags and stashes"
    );
    if others.is_empty() && head.commit.as_ref().is_none_or(|commit| old.contains(commit)) {
        return Ok(Commits { head, others });
    }

    let new = others.iter().map(|tip| &tip.commit).chain(&head.commit);
    let wanted: String = new.map(|id| format!("{id}\n")).collect();
    let mut excluded: String = old.iter().map(|id| format!("^{id}\n")).collect();
    copy_objects(context, wanted + &excluded).await?;

    if let Some(commit) = &head.commit {
        excluded += &format!("^{commit}\n");
    }
    let (taken, own): (Vec<_>, _) = others.into_iter().partition(is_taken);
    let own = with_own_commits(context, own, excluded).await?;
    let mut others = without_recovered(context, folder, own).await?;
    others.extend(taken);
    Ok(Commits { head, others })
}

pub fn read_head(origin: &Origin, folder: &GitFolder) -> Result<Head> {
    let Some(content) = &folder.main.head else { return Ok(Commits::none(origin).head) };

    if let Some(name) = content.strip_prefix("ref: ") {
        let branch = checked_name(name).filter(|name| name.starts_with("refs/heads/"));
        let source = branch.unwrap_or("HEAD").to_owned();
        return Ok(Head { source, commit: folder.refs.get(name).cloned() });
    }

    ensure!(is_object_id(content), "HEAD is damaged");
    Ok(Head { source: "HEAD".into(), commit: Some(content.clone()) })
}

/// In the order of [`Commits::others`].
fn all_tips(folder: &GitFolder) -> Vec<Tip> {
    let mut tips = Vec::new();
    for (index, (name, id)) in folder.refs.iter().enumerate() {
        let source = match checked_name(name) {
            Some(name) => name.to_owned(),
            None => format!("refs/heads/unnamed-{index}"),
        };
        tips.push(Tip::new(source, id));
    }
    for id in &folder.left_behind {
        tips.push(Tip::new(name_for_left(folder, id), id));
    }
    for (index, id) in folder.stashes.iter().enumerate() {
        tips.push(Tip::new(format!("stash@{{{index}}}"), id));
    }
    tips
}

fn name_for_left(folder: &GitFolder, commit: &str) -> String {
    folder.free_name(&format!("detached-{commit:.12}"))
}

/// Drops each commit that was left behind, but that another tip leads to after all.
async fn without_recovered(
    context: &SaveContext,
    folder: &GitFolder,
    mut tips: Vec<Tip>,
) -> Result<Vec<Tip>> {
    let is_left = |tip: &Tip| tip.source == name_for_left(folder, &tip.commit);
    if !tips.iter().any(is_left) {
        return Ok(tips);
    }

    // `ID^!` is that commit without its ancestors, so one that was left can cover another.
    let revision = |tip: &Tip| {
        if is_left(tip) { format!("{}^!\n", tip.commit) } else { format!("^{}\n", tip.commit) }
    };
    let branches = tips.iter().filter(|tip| tip.source.starts_with("refs/"));
    let revisions: String = branches.map(revision).collect();
    let uncovered = context.git(&["rev-list", "--stdin"]).input(revisions).text().await?;

    tips.retain(|tip| !is_left(tip) || uncovered.contains(&tip.commit));
    Ok(tips)
}

/// A session can name an object file falsely. `index-pack` names each by its content.
async fn copy_objects(context: &SaveContext, revisions: String) -> Result<()> {
    std::fs::create_dir_all(context.scratch("unverified/pack"))?;

    let prefix = context.scratch("incoming");
    let pack = context
        .git(&["pack-objects", "-q", "--revs", "--window=0"])
        .env("GIT_OBJECT_DIRECTORY", context.scratch("unverified"));
    let name = pack.args([&prefix]).input(revisions).text().await?;

    let incoming = tokio::fs::File::open(context.scratch(&format!("incoming-{name}.pack"))).await?;
    context.git(&["index-pack", "--stdin", "--strict"]).input_from(incoming).run().await
}

/// Follows tags to their commits, and drops each tip that adds none to `excluded`.
async fn with_own_commits(
    context: &SaveContext,
    tips: Vec<Tip>,
    excluded: String,
) -> Result<Vec<Tip>> {
    if tips.is_empty() {
        return Ok(tips);
    }

    let peeled: String = tips.iter().map(|tip| format!("{}^{{commit}}\n", tip.commit)).collect();
    let commits =
        context.git(&["cat-file", "--batch-check=%(objectname)"]).input(peeled).text().await?;

    let wanted: String =
        commits.lines().filter(|id| is_object_id(id)).map(|id| format!("{id}\n")).collect();
    let own = context.git(&["rev-list", "--stdin"]).input(wanted + &excluded).text().await?;
    let own: HashSet<&str> = own.lines().collect();

    let tips = tips.into_iter().zip(commits.lines()).filter(|(_, commit)| own.contains(commit));
    Ok(tips.map(|(tip, commit)| Tip { commit: commit.to_owned(), ..tip }).collect())
}
