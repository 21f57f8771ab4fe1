//! One task's sessions on one branch, while people push to that and to its base.

use std::path::PathBuf;

use agentd_core::mask::Masker;
use agentd_core::names::{GitRef, SessionId};
use agentd_core::publish::Unpushed;
use agentd_core::report::Step;
use agentd_core::summary::SavedRef;
use anyhow::Result;

use super::world::{BRANCH, World, sh};
use crate::{Checkout, Overtaken, SaveRequest, Saved, Scope, Workspace};

struct Session<'a> {
    world: &'a World,
    folder: PathBuf,
    workspace: Workspace,
    start: GitRef,
    conflicts: Vec<PathBuf>,
    saved: Saved,
}

impl<'a> Session<'a> {
    /// A task's first session, which has run `script` and pushed.
    async fn pushed(world: &'a World, script: &str) -> Self {
        let session = Self::begin(world, None, Unpushed::Nothing).await.run(script).await;
        session.push().await.unwrap();
        session
    }

    async fn next(&self, work: Unpushed) -> Self {
        Self::begin(self.world, Some(self), work).await
    }

    async fn begin(world: &'a World, earlier: Option<&Self>, work: Unpushed) -> Self {
        let folder = world.path(&SessionId::new_v4().to_string());
        std::fs::create_dir(&folder).unwrap();
        let workspace = Workspace::at(folder.join("work"));
        let lease = world.lease();
        lease.claim(&workspace).await.unwrap();

        let checkout = Checkout {
            wanted: earlier.map(|earlier| &earlier.start),
            branch: earlier.map(|_| "main"),
            lender: None,
            pull_branch: Some(BRANCH),
            author: Some(&"The \"Bot\" B <bot@agentd.invalid>".parse().unwrap()),
            owner: None,
            submodules: false,
        };
        let checked_out = lease.check_out(&workspace, checkout).await.unwrap();
        if let Some(earlier) = earlier {
            let refs = [SavedRef { snapshot: false, ..earlier.work().clone() }];
            workspace.restore(&earlier.folder.join("bundle"), &refs).await.unwrap();
        }
        let mut conflicts = Vec::new();
        if let Some(pull) = &checked_out.pull_branch {
            let merged = workspace.catch_up(pull, work).await.unwrap();
            conflicts.extend(merged.into_iter().flat_map(|merged| merged.conflicts));
        }

        let start = checked_out.target.commit.unwrap().parse().unwrap();
        Self { world, folder, workspace, start, conflicts, saved: Saved::default() }
    }

    fn scope(&self, message: &str) -> Scope {
        Scope {
            session_id: SessionId::nil(),
            notes: self.folder.clone(),
            budget: 1 << 30,
            taken: Default::default(),
            message: message.into(),
            pull_branch: Some(BRANCH.into()),
            handed_over: None,
        }
    }

    fn sh(&self, script: &str) -> String {
        sh(&self.workspace.repo(), script)
    }

    async fn run(mut self, script: &str) -> Self {
        self.sh(script);
        let request = SaveRequest {
            scope: self.scope("Title\n\nWhy.\n"),
            patch: self.folder.join("patch"),
            other_patch: self.folder.join("other-patch"),
            bundle: self.folder.join("bundle"),
            masker: Masker::new(&[]),
            hides_patches: false,
        };
        self.saved = self.workspace.save(&request).await;
        assert_eq!(self.saved.reasons_to_keep, [""; 0]);
        self
    }

    fn work(&self) -> &SavedRef {
        self.saved.changes.work().unwrap()
    }

    fn patched_files(&self) -> String {
        sh(&self.folder, "sed -n 's|^+++ b/||p' patch | xargs")
    }

    async fn push(&self) -> Result<()> {
        let bundle = self.folder.join("bundle");
        self.world.lease().publish(&bundle, Some(&self.start), &self.work().commit, BRANCH).await
    }
}

fn has_conflicts(world: &World) -> bool {
    !world.remote(&format!("git merge-tree main {BRANCH} >/dev/null || echo yes")).is_empty()
}

#[tokio::test]
async fn every_commit_has_the_author_and_a_checkpoint_gets_its_message_at_the_save() {
    let world = World::new();
    let session = Session::begin(&world, None, Unpushed::Nothing).await;
    session.sh("echo 1 >a; commit Own; echo 2 >a");
    let scope = session.scope("Checkpoint");
    session.workspace.reach_boundary(&scope, Step::Verify).await.unwrap().unwrap();
    session.run("echo from verify >a").await.push().await.unwrap();

    let log = world.remote(&format!("git log --format='%an %ce: %s, %b' main..{BRANCH}"));
    let bot = "The \"Bot\" B bot@agentd.invalid";
    assert_eq!(log, format!("{bot}: Title, Why.\n\n{bot}: Own,"));
    assert_eq!(world.remote(&format!("git show {BRANCH}:a")), "2");
}

#[tokio::test]
async fn a_follow_up_that_changes_nothing_has_the_same_work_and_leaves_a_base_that_fits() {
    let world = World::new();
    let first = Session::pushed(&world, "echo ours >a").await;
    world.push_to("main", "echo theirs >b");

    let second = first.next(Unpushed::Nothing).await.run("true").await;
    let without_records = Session::begin(&world, None, Unpushed::Nothing).await.run("true").await;

    for session in [second, without_records] {
        assert_eq!(session.work().commit, first.work().commit);
        assert_eq!(session.patched_files(), "a");
    }
}

#[tokio::test]
async fn a_persons_commits_and_a_conflicting_base_are_merged_and_the_base_is_no_work() {
    let world = World::new();
    let first = Session::pushed(&world, "echo ours >a").await;
    let theirs = world.push_to(BRANCH, "echo theirs >c");
    let base = world.push_to("main", "echo base >a; echo base >b");

    let unresolved = first.next(Unpushed::Nothing).await.run("true").await;
    assert_eq!(unresolved.conflicts, [PathBuf::from("a")]);
    assert!(unresolved.saved.adds_conflict_markers && has_conflicts(&world));

    let resolved = unresolved.next(Unpushed::Commits).await.run("echo both >a").await;
    resolved.push().await.unwrap();

    assert!(resolved.conflicts.is_empty() && !resolved.saved.adds_conflict_markers);
    assert_eq!(resolved.patched_files(), "a c");
    assert_eq!(world.remote(&format!("git rev-list {theirs} {base} --not {BRANCH}")), "");
    assert!(!has_conflicts(&world));
    let authors = format!("git log --merges --format='%ae %ce' {BRANCH}");
    assert_eq!(world.remote(&authors), "bot@agentd.invalid bot@agentd.invalid");
}

#[tokio::test]
async fn a_base_that_a_person_merges_or_rebases_on_is_no_work() {
    for update in ["git merge -q --no-edit origin/main", "git rebase -q origin/main"] {
        let world = World::new();
        let first = Session::pushed(&world, "echo ours >a").await;
        world.push_to("main", "echo base >b");
        world.person(&format!(
            "git fetch -q; git checkout -q {BRANCH}; {update}; git push -qf origin {BRANCH}"
        ));

        let second = first.next(Unpushed::Nothing).await.run("true").await;

        assert_eq!(second.work().commit, world.head(), "{update}");
        assert_eq!(second.patched_files(), "a", "{update}");
    }
}

#[tokio::test]
async fn work_that_has_rewritten_pushed_commits_is_pushed_after_one_merge() {
    let world = World::new();
    let first = Session::pushed(&world, "echo ours >a").await;
    let amend = "echo ours >b; git commit -qa --amend -m Amended";
    let second = first.next(Unpushed::Nothing).await.run(amend).await;
    assert!(second.push().await.unwrap_err().is::<Overtaken>());

    let third = second.next(Unpushed::Commits).await.run("true").await;
    third.push().await.unwrap();

    assert_eq!(world.head(), third.work().commit);
    assert_eq!(third.patched_files(), "a b");
}

#[tokio::test]
async fn a_draft_is_uncommitted_again_unless_there_is_something_to_merge() {
    let world = World::new();
    let first = Session::pushed(&world, "echo ours >a").await;
    let parked = first.next(Unpushed::Nothing).await.run("echo draft >b").await;

    let woken = parked.next(Unpushed::Draft).await;
    assert_eq!(woken.sh("git rev-parse HEAD; git status -s"), format!("{}\n M b", world.head()));

    world.push_to(BRANCH, "echo theirs >c");
    let woken = parked.next(Unpushed::Draft).await;
    assert_eq!(woken.sh("git status -s; cat a b c"), "ours\ndraft\ntheirs");
    woken.run("true").await.push().await.unwrap();
}
