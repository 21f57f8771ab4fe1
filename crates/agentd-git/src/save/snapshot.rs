//! A working tree's files as they are now, as a tree and a commit.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_core::publish::Unfinished;
use anyhow::Result;

use super::context::SaveContext;
use super::git_folder::TreeState;
use super::leavings::Leavings;
use super::omissions::Omissions;
use super::scan::{ChangedFile, NESTED_CLONE, Scan};
use super::work_tree::WorkTree;
use crate::index::{Index, SUBMODULE_MODE, terminated};

/// git holds a file in memory several times over to make a patch of it.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// `update-index` says this of a name such as `.GIT`, and still succeeds.
const REFUSED_NAME: &str = "Ignoring path";

pub struct Snapshot {
    pub tree: Tree,
    pub omissions: Omissions,
}

pub enum Tree {
    /// The same as at the start.
    Untouched,
    Written(String),
}

pub fn unfinished(state: &TreeState, tracked: &Index) -> Option<Unfinished> {
    state.unfinished.or((!tracked.conflicts.is_empty()).then_some(Unfinished::Conflicts))
}

impl Snapshot {
    /// `start` lists our own index for `work_tree`, and `tracked` the session's.
    pub async fn take(
        work_tree: &WorkTree,
        start: &Index,
        tracked: Arc<Index>,
        leavings: Option<&Leavings>,
    ) -> Result<Self> {
        let mut scan = Scan::of(work_tree, start, Arc::clone(&tracked)).await?;
        let originals = match leavings {
            Some(leavings) => leavings.set_aside(&work_tree.context, &mut scan).await?,
            None => Vec::new(),
        };
        for path in &scan.nested {
            scan.omissions.leave_out(&work_tree.in_clone(path), NESTED_CLONE);
        }

        let files = work_tree.show_git(files_to_add(work_tree, start, &mut scan)).await?;
        let added: Vec<u8> = files.iter().flat_map(|path| terminated(path)).collect();
        scan.present.extend(files.into_iter().map(PathBuf::into_os_string));
        let edits = [index_edits(&work_tree.context, start, &tracked, &scan), originals].concat();

        let mut omissions = scan.omissions;
        if edits.is_empty() && added.is_empty() {
            return Ok(Self { tree: Tree::Untouched, omissions });
        }

        update_index(work_tree, &["--index-info"], edits, &mut omissions).await?;
        update_index(work_tree, &["--add", "--replace", "--stdin"], added, &mut omissions).await?;
        let tree = work_tree.git(&["write-tree"]).text().await?;
        Ok(Self { tree: Tree::Written(tree), omissions })
    }
}

/// The changed files that are within the budget.
fn files_to_add(work_tree: &WorkTree, start: &Index, scan: &mut Scan) -> Vec<PathBuf> {
    // The files of a submodule that has become a plain folder are untouched, and yet new to git.
    let mut files = std::mem::take(&mut scan.changed);
    let adopted = scan.present.iter().filter(|path| !start.paths.contains_key(*path));
    files.extend(adopted.map(|path| ChangedFile { size: 0, path: path.into() }));

    // Smallest first, so that one huge file does not crowd out the rest.
    files.sort();
    let mut added = Vec::new();
    for ChangedFile { size, path } in files {
        if size <= MAX_FILE_BYTES && work_tree.context.reserve(size) {
            added.push(path);
        } else {
            let reason = "a file is too large for the record";
            scan.omissions.leave_out(&work_tree.in_clone(&path), reason);
            scan.present.insert(path.into_os_string());
        }
    }
    added
}

/// What is gone, and the submodules that have moved, as input for `update-index --index-info`.
fn index_edits(context: &SaveContext, start: &Index, tracked: &Index, scan: &Scan) -> Vec<u8> {
    let mut edits = Vec::new();
    let mut set = |path: &Path, mode: &str, id: &str| {
        edits.extend(format!("{mode} {id}\t").bytes());
        edits.extend(terminated(path));
    };

    let null_id = "0".repeat(if context.origin.refs.uses_sha256() { 64 } else { 40 });
    for (path, submodule) in &start.paths {
        let stays = match submodule {
            Some(_) => tracked.paths.get(path) == Some(submodule),
            None => scan.present.contains(path),
        };
        if !stays {
            set(path.as_ref(), "0", &null_id);
        }
    }

    for (path, submodule) in &tracked.paths {
        if let Some(commit) = submodule
            && start.paths.get(path) != Some(submodule)
        {
            set(path.as_ref(), SUBMODULE_MODE, commit);
        }
    }
    edits
}

async fn update_index(
    work_tree: &WorkTree,
    options: &[&str],
    input: Vec<u8>,
    omissions: &mut Omissions,
) -> Result<()> {
    if input.is_empty() {
        return Ok(());
    }

    let git = work_tree.git_in_tree(&["update-index", "-z"]).args(options);
    let warnings = git.input(input).stderr().await?;
    if warnings.contains(REFUSED_NAME) {
        omissions.keep_checkout("git refuses the name of a file");
    }
    Ok(())
}

/// The commit that a snapshot goes on top of.
pub struct Parent {
    commit: String,
    tree: String,
}

impl Parent {
    pub async fn look_up(context: &SaveContext, commit: Option<&str>) -> Result<Option<Self>> {
        let Some(commit) = commit else { return Ok(None) };
        let tree = context.git(&["rev-parse", &format!("{commit}^{{tree}}")]).text().await?;
        Ok(Some(Self { commit: commit.to_owned(), tree }))
    }
}

/// A commit of `tree` on top of `parent`, unless that has the same tree.
pub async fn commit(
    context: &SaveContext,
    tree: Tree,
    parent: Option<Parent>,
    message: &str,
) -> Result<Option<String>> {
    let head = parent.as_ref().map(|parent| &parent.commit);
    let tree = match tree {
        Tree::Untouched if head == context.origin.target.commit.as_ref() => return Ok(None),
        Tree::Untouched => context.git(&["write-tree"]).text().await?,
        Tree::Written(tree) => tree,
    };
    if parent.as_ref().is_some_and(|parent| parent.tree == tree) {
        return Ok(None);
    }

    Ok(Some(commit_tree(context, &tree, head.map(String::as_str), message).await?))
}

/// The snapshot `commit` with another message.
pub async fn reword(context: &SaveContext, commit: &str, message: &str) -> Result<String> {
    let parents = context.git(&["rev-parse", &format!("{commit}^@")]).text().await?;
    commit_tree(context, &format!("{commit}^{{tree}}"), parents.lines().next(), message).await
}

async fn commit_tree(
    context: &SaveContext,
    tree: &str,
    parent: Option<&str>,
    message: &str,
) -> Result<String> {
    let git = context.git(&["commit-tree", tree]).by_agentd();
    git.args(parent.into_iter().flat_map(|parent| ["-p", parent])).input(message).text().await
}
