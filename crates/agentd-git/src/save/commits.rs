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
}

pub struct Head {
    pub source: String,
    /// `None` on a branch with no commit yet.
    pub commit: Option<String>,
}

pub struct Commits {
    pub head: Head,
    /// Branches, tags and stashes with commits that neither the remote nor `head` has.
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
    let head = match folder.head.as_deref().map(|head| head.strip_prefix("ref: ").ok_or(head)) {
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
    let stashes =
        folder.stashes.iter().enumerate().map(|(index, id)| (format!("stash@{{{index}}}"), id));
    let others = named
        .chain(stashes)
        .filter(|(_, id)| !old.contains(id) && Some(*id) != head.commit.as_ref());
    let others: Vec<Tip> = others.map(|(source, id)| Tip { source, commit: id.clone() }).collect();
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
    Ok(Commits { head, others })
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
