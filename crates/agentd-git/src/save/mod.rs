//! Turns whatever a session did in its clone into a bundle and a patch.
//!
//! git never walks the clone, because a nested repository's config could make it run a program.
//! We walk it, and hand git single files and a copy of the session's objects.

mod commits;
mod export;
mod git_folder;
mod snapshot;
mod working_tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentd_core::mask::Masker;
use agentd_core::names::{GitRef, SessionId};
use agentd_core::summary::{Changes, LeftOut, SavedRef};
use agentd_host::{blocking, tree};
use anyhow::{Context, Result, anyhow};

use crate::command::Git;
use crate::stamps::Stamps;
use crate::workspace::{Origin, Workspace};
use commits::{Commits, Tip};

const SCRATCH: &str = "scratch";
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Deeper or longer paths are left out, and so is a clone with more entries.
const MAX_DEPTH: usize = 100;
const MAX_PATH_BYTES: usize = 2000;
const MAX_ENTRIES: usize = 2_000_000;

pub struct SaveRequest {
    pub session_id: SessionId,
    pub patch: PathBuf,
    /// For the branches and stashes that `patch` does not show.
    pub other_patch: PathBuf,
    pub bundle: PathBuf,
    /// How many bytes the three files may take together.
    pub budget: u64,
    pub masker: Masker,
}

#[derive(Default)]
pub struct Saved {
    pub changes: Changes,
    pub left_out: LeftOut,
    /// Why the bundle is not all of the work, if it is not.
    pub reasons_to_keep: Vec<String>,
}

impl Saved {
    fn keep(&mut self, reason: &str) {
        if !self.reasons_to_keep.iter().any(|known| known == reason) {
            self.reasons_to_keep.push(reason.to_owned());
        }
    }

    /// Work that the bundle cannot hold.
    fn leave_out(&mut self, path: &Path, reason: &str) {
        self.left_out.add(&format!("repo/{}", path.display()), reason);
        self.keep(reason);
    }

    fn merge(&mut self, other: Self) {
        self.left_out.merge(other.left_out);
        other.reasons_to_keep.iter().for_each(|reason| self.keep(reason));
    }
}

/// What every step of a save works with.
#[derive(Clone)]
struct Bench {
    workspace: Workspace,
    scratch: PathBuf,
    origin: Arc<Origin>,
    stamps: Arc<Stamps>,
    budget: u64,
}

impl Bench {
    fn set_up(workspace: Workspace, budget: u64) -> Result<Self> {
        let origin = Arc::new(workspace.description()?.origin);
        let attempts = workspace.0.join(SCRATCH);
        // A git that a killed daemon left may still be writing there.
        let _ = tree::remove(&attempts);
        let bench = Self {
            scratch: attempts.join(uuid::Uuid::new_v4().to_string()),
            stamps: Arc::new(Stamps::load(&workspace.stamps_file())?),
            origin,
            workspace,
            budget,
        };
        fs::create_dir_all(bench.scratch("objects"))?;
        fs::create_dir(bench.scratch("empty"))?;
        // git never writes into an index; it puts a new one in its place.
        fs::hard_link(bench.workspace.base().join("index"), bench.scratch("index"))?;
        let repo = bench.workspace.repo();
        tree::make_accessible(&repo, &repo.metadata()?)?;
        Ok(bench)
    }

    fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.join(name)
    }

    /// For the commands that get paths of the clone, each of which has been looked at.
    fn git_in_clone(&self, words: &[&str]) -> Git {
        self.git(words)
            .in_tree(&self.workspace.repo())
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "../base/objects")
    }

    /// git with new objects going to `scratch/objects`, all of them hashed by git itself.
    fn git(&self, words: &[&str]) -> Git {
        Git::bounded(&self.workspace.base(), self.budget.max(256 << 20), TIME_LIMIT)
            // Even a diff reads .gitattributes from the work tree, through any link on the way.
            .in_tree(&self.scratch("empty"))
            .env("GIT_OBJECT_DIRECTORY", self.scratch("objects"))
            // Relative, because git splits this variable at every colon.
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "../../../base/objects")
            .env("GIT_INDEX_FILE", self.scratch("index"))
            .setting("core.safecrlf", "false")
            .setting("index.skipHash", "true")
            .setting("core.bigFileThreshold", "32m")
            .args(words)
    }
}

fn is_too_deep(path: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    path.len() > MAX_PATH_BYTES || path.iter().filter(|byte| **byte == b'/').count() >= MAX_DEPTH
}

impl Workspace {
    /// Call this only once every process of the session is gone. It can be repeated.
    pub async fn save(&self, request: &SaveRequest) -> Saved {
        let mut saved = Saved::default();
        let attempt =
            tokio::time::timeout(TIME_LIMIT, save(self.clone(), request, &mut saved)).await;
        if let Err(error) =
            attempt.unwrap_or_else(|_| Err(anyhow!("it took more than {} s", TIME_LIMIT.as_secs())))
        {
            saved.keep(&format!("the work could not be saved: {error:#}"));
            saved.changes = Changes::default();
        }
        if saved.changes.refs.is_empty() {
            for file in [&request.patch, &request.other_patch, &request.bundle] {
                let _ = fs::remove_file(file);
            }
        }
        // It may be what has filled the disk, on which the record has yet to be sealed.
        let scratch = self.0.join(SCRATCH);
        let _ = blocking(move || tree::remove(&scratch)).await;
        saved
    }
}

async fn save(workspace: Workspace, request: &SaveRequest, saved: &mut Saved) -> Result<()> {
    let budget = request.budget;
    let index_at_start = snapshot::list_index(Git::bounded(&workspace.base(), 0, TIME_LIMIT));
    let reading = blocking(move || {
        let bench = Bench::set_up(workspace, budget)?;
        let folder = git_folder::read(&bench);
        anyhow::Ok((bench, folder))
    });
    let (read, index_at_start) = tokio::join!(reading, index_at_start);
    let ((bench, folder), index_at_start) = read
        .and_then(|read| Ok((read, index_at_start?)))
        .context("cannot read how the clone began")?;
    let mut folder = folder.unwrap_or_else(|error| {
        saved.keep(&format!("the clone's .git cannot be read: {error:#}"));
        git_folder::GitFolder::default()
    });
    saved.merge(std::mem::take(&mut folder.notes));
    // Each half is saved even if the other fails.
    let commits = async {
        let commits = commits::import(&bench, &folder).await.unwrap_or_else(|error| {
            saved.keep(&format!("the commits could not be saved: {error:#}"));
            Commits::none(&bench.origin)
        });
        let tree = snapshot::tree_of(&bench, commits.head.commit.as_deref()).await;
        (commits, tree)
    };
    let ((Commits { head, others }, committed_tree), tree) =
        tokio::join!(commits, snapshot::write_tree(&bench, &folder, index_at_start));
    let tree = match tree {
        Ok((tree, notes)) => {
            saved.merge(notes);
            Some(tree)
        }
        Err(error) => {
            saved.keep(&format!("the uncommitted changes could not be saved: {error:#}"));
            None
        }
    };
    let snapshot = match tree {
        Some(tree) => {
            let parent = head.commit.as_deref().zip(committed_tree?);
            snapshot::commit(&bench, tree, parent, request.session_id).await?
        }
        None => None,
    };
    let is_snapshot = snapshot.is_some();
    let own_head = head.commit.filter(|commit| !commits::is_known(&bench.origin, commit));
    let head = snapshot.or(own_head).map(|commit| Tip { source: head.source, commit });
    saved.changes.refs = name_refs(request, head, is_snapshot, others);
    if !saved.changes.refs.is_empty() {
        export::write(&bench, request, &mut saved.changes).await?;
    }
    Ok(())
}

/// The first is `agentd/ID`: the checked-out work, or failing that the first other.
fn name_refs(
    request: &SaveRequest,
    head: Option<Tip>,
    is_snapshot: bool,
    others: Vec<Tip>,
) -> Vec<SavedRef> {
    let (id, has_head) = (request.session_id, head.is_some());
    let name = |(index, Tip { source, commit }): (usize, Tip)| {
        // A masked name is still a valid one.
        let source = request.masker.text(&source).replace("[masked:", "masked-").replace(']', "");
        let short = source
            .trim_start_matches("refs/heads/")
            .replace("@{", "-")
            .replace('}', "")
            .replace('/', "-");
        let name = match format!("agentd/{id}-{index}-{short}") {
            _ if index == 0 => format!("agentd/{id}"),
            name if name.parse::<GitRef>().is_ok() => name,
            _ => format!("agentd/{id}-{index}"),
        };
        let checked_out = index == 0 && has_head;
        SavedRef { name, commit, source, checked_out, snapshot: checked_out && is_snapshot }
    };
    head.into_iter().chain(others).enumerate().map(name).collect()
}
