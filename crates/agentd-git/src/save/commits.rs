//! Copies the session's own commits out of its object files, and has git verify every one.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::git_folder::{GitFolder, checked_name};
use crate::refs::is_object_id;
use crate::workspace::Origin;

const MAX_REFS: usize = 1000;

pub struct Tip {
    pub source: String,
    pub commit: String,
    /// Whether the commit is ours, made of what the session had not committed.
    pub is_snapshot: bool,
}

impl Tip {
    fn new(source: String, commit: &str) -> Self {
        Self { source, commit: commit.to_owned(), is_snapshot: false }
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
    /// that neither the remote nor `head` has.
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

/// Whether a ref of the remote pointed there at the start.
pub fn is_known(origin: &Origin, id: &str) -> bool {
    known(origin).any(|known| known == id)
}

pub async fn import(bench: &Bench, folder: &GitFolder) -> Result<Commits> {
    let head = match folder.main.head.as_deref().map(|head| head.strip_prefix("ref: ").ok_or(head))
    {
        None => Commits::none(&bench.origin).head,
        Some(Ok(name)) => Head {
            source: checked_name(name)
                .filter(|name| name.starts_with("refs/heads/"))
                .unwrap_or("HEAD")
                .into(),
            commit: folder.refs.get(name).cloned(),
        },
        Some(Err(id)) => Head {
            source: "HEAD".into(),
            commit: Some(Some(id).filter(|id| is_object_id(id)).context("HEAD is damaged")?.into()),
        },
    };

    let old: HashSet<&String> = known(&bench.origin).collect();
    let named = folder.refs.iter().enumerate().map(|(index, (name, id))| {
        (
            checked_name(name).map_or_else(|| format!("refs/heads/unnamed-{index}"), str::to_owned),
            id,
        )
    });
    let left_behind = folder.left_behind.iter().map(|id| (name_for_left(folder, id), id));
    let stashes =
        folder.stashes.iter().enumerate().map(|(index, id)| (format!("stash@{{{index}}}"), id));
    let others = named
        .chain(left_behind)
        .chain(stashes)
        .filter(|(_, id)| !old.contains(id) && Some(*id) != head.commit.as_ref());
    let others: Vec<Tip> = others.map(|(source, id)| Tip::new(source, id)).collect();
    ensure!(
        others.len() <= MAX_REFS,
        "there are more than {MAX_REFS} new branches, tags and stashes"
    );
    if others.is_empty() && head.commit.as_ref().is_none_or(|commit| old.contains(commit)) {
        return Ok(Commits { head, others });
    }

    let excluded: String = old.iter().map(|id| format!("^{id}\n")).collect();
    let wanted: String = others
        .iter()
        .map(|tip| &tip.commit)
        .chain(&head.commit)
        .map(|id| format!("{id}\n"))
        .collect();
    copy_objects(bench, wanted + &excluded).await?;
    let others = with_own_commits(
        bench,
        others,
        excluded + &head.commit.iter().map(|id| format!("^{id}\n")).collect::<String>(),
    )
    .await?;
    Ok(Commits { head, others: without_recovered(bench, folder, others).await? })
}

fn name_for_left(folder: &GitFolder, commit: &str) -> String {
    folder.free_name(&format!("detached-{commit:.12}"))
}

/// Drops each commit that was left behind, but that another tip leads to after all.
async fn without_recovered(
    bench: &Bench,
    folder: &GitFolder,
    mut tips: Vec<Tip>,
) -> Result<Vec<Tip>> {
    let is_left = |tip: &Tip| tip.source == name_for_left(folder, &tip.commit);
    if !tips.iter().any(is_left) {
        return Ok(tips);
    }

    // `ID^!` is that commit without its ancestors, so one that was left can cover another.
    let revision = |tip: &Tip| match is_left(tip) {
        true => format!("{}^!\n", tip.commit),
        false => format!("^{}\n", tip.commit),
    };
    let branches = tips.iter().filter(|tip| tip.source.starts_with("refs/"));
    let revisions: String = branches.map(revision).collect();
    let uncovered = bench.git(&["rev-list", "--stdin"]).input(revisions).text().await?;

    tips.retain(|tip| !is_left(tip) || uncovered.contains(&tip.commit));
    Ok(tips)
}

/// A session can name an object file falsely. `index-pack` names each by its content.
async fn copy_objects(bench: &Bench, revisions: String) -> Result<()> {
    for folder in ["unverified/pack", "objects/pack"] {
        std::fs::create_dir_all(bench.scratch(folder))?;
    }
    let prefix = bench.scratch("incoming");
    let pack = bench
        .git(&["pack-objects", "-q", "--revs", "--window=0"])
        .env("GIT_OBJECT_DIRECTORY", bench.scratch("unverified"));
    let name = pack.args([&prefix]).input(revisions).text().await?;
    let incoming = tokio::fs::File::open(bench.scratch(&format!("incoming-{name}.pack"))).await?;
    bench.git(&["index-pack", "--stdin", "--strict"]).input_from(incoming).run().await
}

/// Follows tags to their commits, and drops each tip that adds none to `excluded`.
async fn with_own_commits(bench: &Bench, tips: Vec<Tip>, excluded: String) -> Result<Vec<Tip>> {
    if tips.is_empty() {
        return Ok(tips);
    }
    let peeled: String = tips.iter().map(|tip| format!("{}^{{commit}}\n", tip.commit)).collect();
    let commits =
        bench.git(&["cat-file", "--batch-check=%(objectname)"]).input(peeled).text().await?;
    let wanted: String =
        commits.lines().filter(|id| is_object_id(id)).map(|id| format!("{id}\n")).collect();
    let own = bench.git(&["rev-list", "--stdin"]).input(wanted + &excluded).text().await?;
    let own: HashSet<&str> = own.lines().collect();
    let tips = tips.into_iter().zip(commits.lines()).filter(|(_, commit)| own.contains(commit));
    Ok(tips.map(|(tip, commit)| Tip { commit: commit.to_owned(), ..tip }).collect())
}
