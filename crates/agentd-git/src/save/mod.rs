//! Turns whatever a session did in its clone into a bundle and a patch.
//!
//! git never walks the clone, because a nested repository's config could make it run a program.
//! We walk it, and hand git single files and a copy of the session's objects.

mod commits;
mod export;
mod git_folder;
mod reflog;
mod site;
mod snapshot;
mod touched;
mod working_tree;
mod worktrees;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use agentd_core::mask::Masker;
use agentd_core::names::{GitRef, SessionId};
use agentd_core::publish::Unfinished;
use agentd_core::repo::session_git::{FAILURE_FILE, IGNORE_FILE, MAX_RULES_BYTES};
use agentd_core::summary::{Changes, LeftOut, SavedRef};
use agentd_core::text::printable;
use agentd_host::{blocking, file, tree};
use anyhow::{Context, Result, anyhow};

use crate::command::Git;
use crate::index::Index;
use crate::shortage::Shortage;
use crate::stamps::Stamps;
use crate::workspace::{Origin, Workspace};
use commits::{Commits, Tip};
use git_folder::{GitFolder, TreeState};
use site::Site;
use snapshot::Tree;

const SCRATCH: &str = "scratch";
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Deeper or longer paths are left out, and so is a clone with more entries.
const MAX_DEPTH: usize = 100;
const MAX_PATH_BYTES: usize = 2000;
const MAX_ENTRIES: usize = 2_000_000;

const IN_SUBMODULE: &str = "a bundle cannot hold changes in a submodule";

pub struct SaveRequest {
    pub session_id: SessionId,
    /// The folder in which init has noted what the session's git told it.
    pub notes: PathBuf,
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
    /// Set if one of those reasons may pass.
    pub shortage: Option<Shortage>,
    /// Whether the main patch does.
    pub adds_conflict_markers: bool,
}

impl Saved {
    fn keep(&mut self, reason: &str) {
        if !self.reasons_to_keep.iter().any(|known| known == reason) {
            self.reasons_to_keep.push(reason.to_owned());
        }
    }

    fn fail(&mut self, what: &str, error: &anyhow::Error) {
        self.keep(&format!("{what}: {error:#}"));
        self.shortage = self.shortage.max(Shortage::of(error));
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
    uses_lfs: bool,
    stamps: Arc<Stamps>,
    /// The ignore rules that the session's git had from outside the clone.
    outer_rules: Arc<[u8]>,
    budget: u64,
    /// The size of the changed files that git has been given.
    stored_bytes: Arc<AtomicU64>,
}

impl Bench {
    fn set_up(workspace: Workspace, outer_rules: Vec<u8>, budget: u64) -> Result<Self> {
        let description = workspace.description()?;
        let attempts = workspace.0.join(SCRATCH);
        // A git that a killed daemon left may still be writing there.
        let _ = tree::remove(&attempts);
        let bench = Self {
            scratch: attempts.join(uuid::Uuid::new_v4().to_string()),
            stamps: Arc::new(Stamps::load(&workspace.stamps_file())?),
            outer_rules: outer_rules.into(),
            stored_bytes: Arc::default(),
            uses_lfs: description.uses_lfs(),
            origin: Arc::new(description.origin),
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

    /// A path in the scratch folder that nothing has yet.
    fn new_file(&self) -> PathBuf {
        self.scratch(&uuid::Uuid::new_v4().to_string())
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
            saved.fail("the work could not be saved", &error);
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
    let outer_rules = read_notes(&request.notes, saved).unwrap_or_else(|error| {
        saved.fail("the session's ignore rules are not known", &error);
        Vec::new()
    });

    let budget = request.budget;
    let index_at_start = Index::read(Git::bounded(&workspace.base(), 0, TIME_LIMIT));
    let reading = blocking(move || {
        let bench = Bench::set_up(workspace, outer_rules, budget)?;
        let folder = git_folder::read(&bench);
        anyhow::Ok((bench, folder))
    });
    let (read, index_at_start) = tokio::join!(reading, index_at_start);
    let ((bench, folder), index_at_start) = read
        .and_then(|read| Ok((read, index_at_start?)))
        .context("cannot read how the clone began")?;

    let mut folder = folder.unwrap_or_else(|error| {
        saved.fail("the clone's .git cannot be read", &error);
        GitFolder::default()
    });
    saved.merge(std::mem::take(&mut folder.notes));
    let folder = Arc::new(folder);
    let top = Site::top(&bench, &folder);

    // Each half is saved even if the other fails.
    let commits = async {
        let commits = commits::import(&bench, &folder).await.unwrap_or_else(|error| {
            saved.fail("the commits could not be saved", &error);
            Commits::none(&bench.origin)
        });
        let tree = snapshot::tree_of(&bench, commits.head.commit.as_deref()).await;
        (commits, tree)
    };
    let ((Commits { head, mut others }, committed_tree), files) =
        tokio::join!(commits, read_files(&top, &folder.main, index_at_start));

    let snapshot = match files {
        Ok((tree, notes, unfinished)) => {
            saved.merge(notes);
            saved.changes.unfinished = unfinished;
            let parent = head.commit.as_deref().zip(committed_tree?);
            snapshot::commit(&bench, tree, parent, request.session_id).await?
        }
        Err(error) => {
            saved.fail("the uncommitted changes could not be saved", &error);
            None
        }
    };
    let is_snapshot = snapshot.is_some();
    let own_head = head.commit.filter(|commit| !commits::is_known(&bench.origin, commit));
    let head = snapshot.or(own_head).map(|commit| Tip { source: head.source, commit, is_snapshot });

    let mut under_way = Vec::new();
    for worktree in &folder.worktrees {
        match worktrees::save(&top, worktree, request.session_id, &mut others, saved).await {
            Ok(unfinished) => under_way.push((&worktree.branch, unfinished)),
            Err(error) => saved.fail("a worktree could not be saved", &error),
        }
    }
    // A conflict in a worktree matters only if that worktree's work is the one to be pushed.
    if let Some(first) = head.as_ref().or(others.first())
        && let Some((_, unfinished)) = under_way.iter().find(|(branch, _)| **branch == first.source)
    {
        saved.changes.unfinished = saved.changes.unfinished.or(*unfinished);
    }

    saved.changes.refs = name_refs(request, head, others);
    if !saved.changes.refs.is_empty() {
        export::write(&bench, request, saved).await?;
    }
    Ok(())
}

/// Returns the ignore rules that init has noted in `folder`.
fn read_notes(folder: &Path, saved: &mut Saved) -> Result<Vec<u8>> {
    let read = |name: &str, most_bytes: u64| {
        let note = file::optional(file::open_regular(&folder.join(name)))?;
        note.map(|note| file::read_at_most(note, most_bytes)).transpose()
    };

    if let Some(failure) = read(FAILURE_FILE, 8192)? {
        let failure = String::from_utf8_lossy(&failure);
        saved.keep(&format!("the session's git failed at the end: {}", printable(&failure)));
    }
    Ok(read(IGNORE_FILE, MAX_RULES_BYTES)?.unwrap_or_default())
}

/// The main working tree. `start` is its index as it was before the session.
async fn read_files(
    top: &Site,
    state: &TreeState,
    start: Arc<Index>,
) -> Result<(Tree, Saved, Option<Unfinished>)> {
    let tracked = match &state.index {
        Some(index) => Index::read(top.git(&[]).env("GIT_INDEX_FILE", index)).await?,
        None => Arc::clone(&start),
    };
    let unfinished = snapshot::unfinished(state, &tracked);

    let (tree, notes) = snapshot::write_tree(top, start, tracked).await?;
    Ok((tree, notes, unfinished))
}

/// The first is `agentd/ID`: the checked-out work, or failing that the first other.
fn name_refs(request: &SaveRequest, head: Option<Tip>, others: Vec<Tip>) -> Vec<SavedRef> {
    let (id, has_head) = (request.session_id, head.is_some());
    let name = |(index, Tip { source, commit, is_snapshot }): (usize, Tip)| {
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
        SavedRef { name, commit, source, checked_out, snapshot: is_snapshot }
    };
    head.into_iter().chain(others).enumerate().map(name).collect()
}
