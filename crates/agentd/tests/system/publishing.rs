//! Work reaches a branch of its own, and nothing else does.

use agentd_testkit::{Image, Rig, Signal};
use serde_json::json;

const BRANCHES: &str = "git -C origin for-each-ref --format='%(refname:short) %(objectname)'";

#[test]
fn only_a_clean_success_with_changes_is_pushed() {
    let rig = Rig::with(
        Image::Glibc,
        r#"publish = "branch"
        credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]"#,
    );

    let before = rig.sh(BRANCHES).text();
    assert!(rig.run("true").json["publication"].is_null());

    let failed = rig.session(&["run", "dev", "--request", "echo x > x; exit 5"]);
    assert!(failed.json["publication"].is_null());
    rig.cli(&["publish", "last"]).exits(2).says("nothing to publish");

    assert_eq!(rig.run("echo $KEY > x").json["publication"]["status"], "withheld");
    rig.cli(&["publish", "last"]).exits(1).says("contains the credential KEY");
    assert_eq!(rig.sh(BRANCHES).text(), before);

    let script = "
        git switch -qc side
        git commit -q --allow-empty -m side
        git tag t
        git switch -q main
        echo x > x";
    let session = rig.run(script);
    let commit = session.json["changes"]["refs"][0]["commit"].as_str().unwrap();
    assert_eq!(rig.sh(BRANCHES).text(), format!("agentd/dev/{} {commit}\n{before}", session.id));
}

#[test]
fn a_failed_push_is_reported_never_forced_and_can_be_retried() {
    let mut rig = Rig::default();
    rig.profiles += "[[notify]]\ncommand = [\"sh\", \"-c\", \"cat >> notices\"]\n";
    rig.profile("dev", Image::Busybox, "publish = \"branch\"").start();

    let session = rig.paused("dev", "echo x > x; pause");
    let branch = format!("agentd/dev/{}", session.id);
    rig.sh(&format!("cd origin; git commit -q --allow-empty -m theirs; git branch {branch}"))
        .exits(0);
    let taken = rig.sh(BRANCHES).text();
    rig.release(&session);

    rig.cli(&["wait", "last"]).exits(0).says("the push failed");
    rig.cli(&["report"]).says("tries again");

    agentd_testkit::until("the notice", || rig.sh("grep publish_failed notices").code == 0);
    assert_eq!(rig.sh(BRANCHES).text(), taken);

    rig.sh(&format!("git -C origin branch -D {branch}")).exits(0);
    rig.cli(&["publish", "last"]).exits(0).says(&branch);
    assert_eq!(rig.sh(&format!("git -C origin show {branch}:x")).text(), "x");
}

#[test]
fn an_approval_outlasts_a_restart_and_is_for_that_exact_commit() {
    let mut rig = Rig::with(Image::Busybox, "publish = \"approve\"");

    let before = rig.sh(BRANCHES).text();
    let [wanted, _unwanted, altered] =
        ["a", "b", "c"].map(|name| rig.run(&format!("touch {name}")));
    rig.end(Signal::SIGKILL);
    let approvals = rig.start().cli(&["approvals", "--json"]).json();

    assert_eq!(approvals[0]["commit"], wanted.json["changes"]["refs"][0]["commit"]);
    assert_eq!(approvals[2]["number"], 3);
    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).says("Pruned 0");
    rig.cli(&["publish", &wanted.id]).says("agentd approve 1");

    rig.cli(&["deny", "2"]).exits(0);
    let bundle = altered.record.join("agentd/changes.bundle");
    rig.sh(&format!("chmod u+w {0}; echo >> {0}", bundle.display())).exits(0);
    rig.cli(&["approve", "3"]).exits(1).says("does not verify");
    assert_eq!(rig.sh(BRANCHES).text(), before);
    rig.cli(&["approve", "1"]).exits(0).says("is on the branch");
    assert_eq!(
        rig.sh(BRANCHES).text(),
        format!("agentd/dev/{} {}\n{before}", wanted.id, approvals[0]["commit"].as_str().unwrap())
    );
    rig.cli(&["approve", "2"]).exits(2);
}

#[test]
fn neither_a_resume_nor_a_restart_publishes_what_was_held_back() {
    let mut rig = Rig::with(
        Image::Busybox,
        r#"publish = "approve"
        credentials = [{ name = "KEY", file = "key" }]"#,
    );
    rig.sh("echo the-first-value > key").exits(0);

    let leaky = rig.run("echo $KEY > x");
    let running = rig.paused("dev", "pause; touch y");
    rig.end(Signal::SIGQUIT);
    rig.sh("echo the-second-value > key").exits(0);
    rig.profiles = rig.profiles.replace("approve", "branch");
    rig.start().release(&running);

    assert_eq!(rig.wait(&running.id).json["publication"]["status"], "waiting");

    let resumed = rig.session(&["resume", &leaky.id, "--request", "touch z"]);
    assert_eq!(resumed.json["publication"]["status"], "withheld");
}

/// `main` and `side` each change the README in their own way.
const DIVERGE: &str = "
    git switch -qc side
    echo side > README
    git commit -qam side
    git switch -q main
    echo main > README
    git commit -qam main";

#[test]
fn work_that_git_was_in_the_middle_of_is_withheld() {
    let rig = Rig::with(Image::Glibc, "publish = \"branch\"");
    let before = rig.sh(BRANCHES).text();

    for (script, reason) in [
        ("git rebase side", "in the middle of a rebase"),
        ("git rebase --apply side", "in the middle of a rebase"),
        ("git merge side || git add .", "in the middle of a merge"),
        ("git cherry-pick side", "in the middle of a cherry-pick"),
        ("git revert --no-edit side", "in the middle of a revert"),
        ("git format-patch -1 --stdout side | git am -3", "in the middle of git am"),
        ("echo x > README; git stash; git switch side; git stash pop", "unresolved conflicts"),
        ("git branch t; git reset --hard @~; git worktree add w t; git -C w merge side", "a merge"),
    ] {
        let session = rig.run(&format!("{DIVERGE}; {script} || true"));
        assert_eq!(session.json["publication"]["status"], "withheld", "{script}");
        rig.cli(&["publish", "last"]).exits(1).says(reason);
    }
    assert_eq!(rig.sh(BRANCHES).text(), before);

    let aborted = rig.run(&format!("{DIVERGE}; git rebase side || git rebase --abort"));
    assert_eq!(aborted.json["publication"]["status"], "published");
}

#[test]
fn a_resume_publishes_a_conflict_only_once_its_markers_are_gone() {
    let rig = Rig::with(Image::Glibc, "publish = \"branch\"");
    let resume = |script| rig.session(&["resume", "last", "--request", script]).ended("success");
    rig.run(&format!("{DIVERGE}; git merge side || true"));

    assert_eq!(resume("touch other").json["publication"]["status"], "withheld");
    assert_eq!(resume("echo both > README").json["publication"]["status"], "published");
}

#[test]
fn ignored_and_touched_files_in_a_submodule_are_no_change() {
    let rig = Rig::with(Image::Glibc, "publish = \"branch\"");
    let setup = "
        add() { git -c protocol.file.allow=always submodule -q add $1 $2; git commit -qm $2; }
        git clone -q origin inner
        git clone -q origin library
        cd library
        echo __pycache__/ > .gitignore
        git add .
        add ../inner deep
        cd ../origin
        add ../library sub";
    rig.sh(setup).exits(0);

    for harmless in [
        "mkdir sub/__pycache__; touch sub/__pycache__/x.pyc",
        "touch sub/README sub/deep/README; git -C sub add README",
        "find . -type f -exec touch {} +",
        "mkdir -p .git/modules/sub/info
        echo mine > .git/modules/sub/info/exclude
        touch sub/mine",
    ] {
        let session = rig.run(&format!("echo x > x; {harmless}"));
        assert_eq!(session.json["changes"]["kept_checkout"], json!(null), "{harmless}");
        assert_eq!(session.json["publication"]["status"], "published", "{harmless}");
    }

    for change in [
        "echo HELLO > sub/README",
        "chmod +x sub/README",
        "rm sub/README",
        "touch sub/deep/new",
        "echo mine >> .git/info/exclude; touch sub/mine",
        "git -C sub -c user.name=a -c user.email=a commit -q --allow-empty -m x",
    ] {
        rig.run(&format!("echo x > x; {change}"));
        rig.cli(&["publish", "last"]).exits(1).says("changes in a submodule");
    }
}
