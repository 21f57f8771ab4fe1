//! Work comes back: `diff`, `apply` and `resume`.

use agentd_testkit::{Image, Output, Rig, Session, Signal, podman, until};
use serde_json::json;

fn rig() -> Rig {
    let rig = Rig::with(Image::Glibc, "");
    let setup = "
        cd origin
        echo '*.log\nbuild/' > .gitignore
        mkdir src
        echo a > src/a
        echo b > src/b
        git add .
        git commit -qm more
        git clone -q . ../mine";
    rig.sh(setup).exits(0);
    rig
}

fn apply(rig: &Rig, id: &str) -> Output {
    Output::of(rig.command(&["apply", id]).current_dir(rig.dir.join("mine")))
}

#[test]
fn the_saved_tree_is_the_one_that_git_itself_would_add() {
    let rig = rig();
    for script in [
        "echo c > c
        git add c
        git commit -qm c
        echo olleh > README
        printf '\\0\\1' > blob
        rm src/a
        chmod +x src/b
        ln -s /etc/passwd link",
        "mkdir -p build deep/er
        touch build/x a.log deep/er/file deep/er/b.log ':odd *' \"$(printf 'new\\nline\\377')\"
        echo f > forced.log
        git add -f forced.log",
        "mv src lib; rm README; mkdir README; touch README/inside",
        "rm -r src; echo file > src; echo mine >> .git/info/exclude; touch mine",
        "git rm -q --cached README; echo README >> .gitignore",
        "cp -p README /tmp/old; echo HELLO > README; touch -r /tmp/old README",
        "echo c > c; git add c; git commit -qm c; git gc -q --prune=now",
        "git reset -q --hard HEAD~",
    ] {
        let print_gits_tree = "
            cp .git/index /tmp/i
            export GIT_INDEX_FILE=/tmp/i
            git add --renormalize -u 2>/dev/null || true
            git add -A
            git write-tree";
        let session = rig.run(&format!("{script}; {print_gits_tree}"));

        assert!(
            session.json["changes"]["kept_checkout"].is_null(),
            "{script}: {}",
            session.json["changes"]
        );

        apply(&rig, &session.id).exits(0);
        let by_bundle =
            rig.sh(&format!("git -C mine rev-parse agentd/{}^{{tree}}", session.id)).text();
        let apply_the_patch = format!(
            "cd mine
            export GIT_INDEX_FILE=../index
            git read-tree HEAD
            git apply --cached {}/agentd/changes.patch
            git write-tree",
            session.record.display()
        );
        let by_patch = rig.sh(&apply_the_patch).text();
        assert_eq!(by_bundle, session.output().trim_end(), "{script}");
        assert_eq!(by_patch, session.output().trim_end(), "{script}");
    }
}

#[test]
fn looking_around_is_not_work() {
    let rig = rig();

    let script = "
        git status
        touch README a.log
        git branch old HEAD~
        git switch -qc new
        mkdir empty
        echo note > .runa/note";
    let session = rig.run(script);

    assert_eq!(
        session.json["changes"],
        json!({ "refs": [], "files": 0, "credentials_found": [], "kept_checkout": null })
    );
    assert_eq!(rig.cli(&["diff", "last"]).says("changed nothing").text(), "");
}

#[test]
fn other_branches_and_stashes_are_work_too() {
    let rig = rig();

    let script = "
        git switch -qc fix/a
        echo side > side
        git add side
        git commit -qm side
        git switch -q main
        echo older > README
        git stash -q
        echo newer > README
        echo loose > loose
        git stash -qu";
    let session = rig.run(script);

    rig.cli(&["diff", "last"]).says("+side").says("+older").says("+newer").says("+loose");

    apply(&rig, "last").exits(0);
    let id = &session.id;
    let inspect = format!(
        "cd mine
        git show agentd/{id}:side agentd/{id}-2-stash-1:README
        git stash apply -q agentd/{id}-1-stash-0
        cat loose"
    );
    let shown = rig.sh(&inspect);
    assert_eq!(shown.text(), "side\nolder\nloose");

    let show = "git show fix/a:side stash@{0}:README stash@{1}:README";
    let resumed = rig.session(&["resume", id, "--request", show]).ended("success");

    assert_eq!(resumed.output(), "side\nnewer\nolder\n");
}

#[test]
fn a_killed_a_timed_out_and_a_stopped_session_all_give_their_work_back() {
    let mut rig = rig();

    let work = "
        echo kept > committed
        git add .
        git commit -qm 'my commit'
        echo kept > loose";
    let timed_out = rig
        .session(&["run", "dev", "--timeout", "2s", "--request", &format!("{work}; sleep 60")])
        .ended("timed_out");
    let stopped =
        rig.session(&["stop", &rig.paused("dev", &format!("{work}; pause")).id]).ended("cancelled");
    let adopted = rig.paused("dev", &format!("{work}; pause"));
    rig.end(Signal::SIGKILL);
    rig.start().release(&adopted);
    rig.sh("cd mine; echo dirty > README").exits(0);

    for session in [timed_out, stopped, rig.wait(&adopted.id)] {
        rig.cli(&["audit", "verify", &session.id]).exits(0);
        for _ in 0..2 {
            apply(&rig, &session.id).exits(0);
        }

        let branch = format!("agentd/{}", session.id);
        let inspect = format!(
            "cd mine
            git show {branch}:committed {branch}:loose
            git log -1 --format=%s {branch}~
            git status -sb"
        );
        let seen = rig.sh(&inspect);
        assert_eq!(seen.text(), "kept\nkept\nmy commit\n## main...origin/main\n M README");
    }
}

#[test]
fn apply_names_what_is_in_its_way() {
    let rig = rig();
    rig.sh("git -C origin commit -q --allow-empty -m newer").exits(0);

    let session = rig.run("echo x > x");
    rig.cli(&["apply", "last"]).exits(1).says("not a git clone");
    apply(&rig, "last").exits(1).says("run git fetch");

    rig.sh(&format!("cd mine; git fetch -q; git branch agentd/{}", session.id)).exits(0);
    apply(&rig, "last").exits(1).says("exists and has moved");

    let bundle = session.record.join("agentd/changes.bundle");
    rig.sh(&format!("chmod u+w {0}; echo >> {0}", bundle.display())).exits(0);
    apply(&rig, "last").exits(1).says("does not verify");
    rig.cli(&["resume", "last"]).exits(6).says("does not verify");
}

#[test]
fn resume_carries_on_from_the_work_and_the_state() {
    let rig = rig();
    rig.sh("echo task > task").exits(0);

    let script = "
        git switch -qc topic
        echo 1 > one
        git add .
        git commit -qm one
        echo 2 > two
        echo state > .runa/state";
    let parent = rig
        .session(&["run", "dev", "--work-unit", "W", "--input", "task", "--request", script])
        .ended("success");
    rig.sh("cd origin; git commit -q --amend -m rewritten").exits(0);

    let script = "
        git status -sb
        git log -1 --format=%s
        cat .runa/state /agentd/input/task
        echo $AGENTD_WORK_UNIT
        echo more >> .runa/state
        echo 3 > three";
    let child = rig.session(&["resume", &parent.id, "--request", script]).ended("success");

    assert_eq!(child.output(), "## topic\n?? two\none\nstate\ntask\nW\n");
    assert_eq!(child.json["parent"], json!(parent.id));
    assert_eq!(child.json["changes"]["files"], 3);
    assert_eq!(parent.read("runa/state"), "state\n");
    assert_eq!(child.read("runa/state"), "state\nmore\n");
    apply(&rig, &child.id).exits(0);
}

#[test]
fn an_edited_patch_is_not_shown_for_review() {
    let rig = rig();

    let patch = rig.run("echo evil > file").record.join("agentd/changes.patch");
    rig.sh(&format!("chmod -R u+w audit; sed -i s/evil/nice/ {}", patch.display())).exits(0);
    assert_eq!(rig.cli(&["diff", "last"]).exits(1).says("does not verify").stdout, "");
}

#[test]
fn a_resumed_stash_keeps_its_message() {
    let rig = rig();

    rig.run("echo more >> README; git stash push -qm 'half a parser'");
    let resumed = rig.session(&["resume", "last", "--request", "git stash list"]);
    assert_eq!(resumed.output(), "stash@{0}: On main: half a parser\n");
}

#[test]
fn an_ignored_file_that_was_added_by_force_outlasts_resumes() {
    let rig = rig();
    rig.run("echo '*.lock' > .gitignore; echo kept > ':[a].lock'; git add -f './:*.lock'");
    for _ in 0..2 {
        rig.cli(&["resume", "last", "--request", "touch other.lock"]).exits(0);
        let diff = rig.cli(&["diff", "last"]).says("+kept").text();
        assert!(!diff.contains("other.lock"), "{diff}");
    }
}

#[test]
fn what_a_bundle_cannot_hold_keeps_the_checkout() {
    let rig = rig();
    for (script, reason) in [
        ("git init -q inner; echo precious > inner/file", "nested clone"),
        (
            "mkdir inner
            echo precious > inner/file
            git add .
            git commit -qm x
            : > .git/refs/heads/main",
            "a ref is damaged",
        ),
        (
            "mkdir inner
            echo precious > inner/file
            rm .runa
            mkdir .runa
            touch .runa/note",
            ".runa was replaced",
        ),
        ("mkdir inner; echo precious > inner/file; rm -rf .git", ".git cannot be read"),
        (
            "mkdir inner
            echo precious > inner/file
            git add .
            git commit -qm x
            rm -rf .git/objects/??",
            "commits could not be saved",
        ),
    ] {
        rig.sh("rm -rf state/kept").exits(0);
        let session = rig.run(&format!("echo plain > plain; {script}"));

        let kept = &session.json["changes"]["kept_checkout"];
        assert!(kept["reason"].as_str().unwrap().contains(reason), "{kept}");
        assert_eq!(rig.sh(&format!("cat {}/inner/file", kept["path"])).text(), "precious");
        rig.cli(&["diff", "last"]).says("+plain").says(kept["path"].as_str().unwrap());
    }
}

#[test]
fn an_autostash_a_detached_worktree_and_text_marked_binary_all_show() {
    let rig = rig();

    let script = "
        git worktree add -q --detach /tmp/w
        (cd /tmp/w; echo elsewhere > w; git add w; git commit -qm w)
        echo '* -diff' > .gitattributes
        echo plain > src/b
        git add .
        git commit -qm a
        echo set-aside > README
        git rebase --autostash -x false HEAD~ || true";
    rig.run(script);

    rig.cli(&["diff", "last"]).says("+set-aside").says("+elsewhere").says("+plain");
}

/// Where the session had each of its saved refs.
fn sources(session: &Session) -> Vec<&str> {
    let refs = session.json["changes"]["refs"].as_array().unwrap();
    refs.iter().map(|saved| saved["source"].as_str().unwrap()).collect()
}

/// The files that differ between `main` and the session's first saved ref.
fn changed_files(rig: &Rig, session: &Session) -> String {
    assert_eq!(session.json["changes"]["kept_checkout"], json!(null));
    apply(rig, &session.id).exits(0);
    rig.sh(&format!("git -C mine diff --name-status main agentd/{}", session.id)).text()
}

const WORK_IN_A_WORKTREE: &str = "
    echo c > committed
    git add .
    git commit -qm c
    echo edit > README
    echo new > new
    rm src/a
    touch src/b ignored.log";
const CHANGED_IN_THE_WORKTREE: &str = "M\tREADME\nA\tcommitted\nA\tnew\nD\tsrc/a";

#[test]
fn edits_in_a_linked_worktree_are_saved_on_its_branch() {
    let rig = rig();
    for folder in ["../beside-the-clone", "build/ignored", "not-ignored"] {
        let add = format!("git worktree add -q -b topic {folder}; cd {folder}");
        let session = rig.run(&format!("{add}; {WORK_IN_A_WORKTREE}"));

        assert_eq!(sources(&session), ["refs/heads/topic"], "{folder}");
        assert_eq!(changed_files(&rig, &session), CHANGED_IN_THE_WORKTREE, "{folder}");
    }

    let resumed = rig.session(&["resume", "last", "--request", "git status -sb"]);
    assert_eq!(resumed.output(), "## topic\n M README\n D src/a\n?? new\n");
}

#[test]
fn a_worktree_that_was_only_looked_at_is_not_work() {
    let script = "
        git worktree add -q -b a inner
        touch inner/README inner/a.log
        git worktree add -q --detach /tmp/outer HEAD~
        git worktree add -q --no-checkout bare";
    let session = rig().run(script);

    assert_eq!(sources(&session), [""; 0]);
    assert_eq!(session.json["changes"]["kept_checkout"], json!(null));
}

#[test]
fn commits_left_on_a_detached_head_are_saved_unless_a_branch_has_them() {
    let rig = rig();
    let commit = |name: &str| format!("echo {name} > {name}; git add .; git commit -qm {name}");
    let one = commit("one");
    let two = commit("two");

    let leave = format!(
        "git checkout -q --detach
        {one}
        git checkout -q main
        git checkout -q -
        {two}
        git checkout -q main"
    );
    let left = rig.run(&leave);
    assert_eq!(sources(&left).len(), 1);
    assert_eq!(changed_files(&rig, &left), "A\tone\nA\ttwo");

    let recover = format!(
        "git checkout -q --detach
        {one}
        git checkout -q main
        git checkout -q -b topic HEAD@{{1}}
        {two}
        git checkout -q main"
    );
    let recovered = rig.run(&recover);
    assert_eq!(sources(&recovered), ["refs/heads/topic"]);
}

#[test]
fn what_the_sessions_own_git_ignores_is_not_work() {
    let rig = rig();
    for rules in [
        "mkdir -p ~/.config/git; echo .env > ~/.config/git/ignore",
        "git config --global core.excludesFile '~/rules'; echo .env > ~/rules",
        "git config core.excludesFile ../rules; echo .env > ~/rules",
        "git config -f ~/more core.excludesFile /tmp/rules
        git config --global include.path more
        echo .env > /tmp/rules",
        // The setting replaces the usual file, and the repository's own rules come before both.
        "mkdir -p ~/.config/git
        echo file > ~/.config/git/ignore
        echo '!file' >> .git/info/exclude
        git config --global core.excludesFile '~/rules'
        printf 'file\\n.env' > ~/rules",
    ] {
        let session = rig.run(&format!("{rules}; echo secret > .env; touch file; git status -s"));

        assert_eq!(session.output(), "?? file\n", "{rules}");
        assert_eq!(changed_files(&rig, &session), "A\tfile", "{rules}");
    }
}

#[test]
fn ignore_rules_that_cannot_be_learned_keep_the_checkout() {
    let session = rig().run("touch .env; echo '[core] excludesFile = \"' > ~/.gitconfig");

    let reason = session.json["changes"]["kept_checkout"]["reason"].to_string();
    assert!(reason.contains("ignore rules are not known"), "{reason}");
}

#[test]
fn a_container_that_vanishes_leaves_its_ignore_rules_and_its_worktrees_in_the_clone() {
    let rig = rig();
    let script = format!(
        "git config --global core.excludesFile '~/rules'
        echo .env > ~/rules
        git worktree add -q --detach /tmp/outer
        git worktree add -q -b topic build/w
        cd build/w
        {WORK_IN_A_WORKTREE}
        touch .env ~/repo/.env
        pause"
    );
    let session = rig.paused("dev", &script);
    until("init to note the rules", || rig.sh("grep -r env state/sessions/*/link").code == 0);
    podman(&["kill", &format!("agentd-{}", session.id)]).exits(0);

    let session = rig.wait(&session.id).ended("interrupted");
    assert_eq!(changed_files(&rig, &session), CHANGED_IN_THE_WORKTREE);
    assert_eq!(session.json["left_out"]["entries"][0]["path"], "/tmp/outer");
}

#[test]
fn a_save_that_cannot_start_git_waits_until_it_can() {
    let rig = rig();
    let session = rig.paused("dev", "echo precious > file; pause");
    let limit =
        |most: &str| rig.sh(&format!("prlimit --pid {} --nproc={most}:", rig.pid())).exits(0);
    let usual = rig.sh("prlimit --nproc --noheadings --raw --output SOFT").text();

    limit("1");
    rig.release(&session);
    until("the save to fail", || {
        rig.log().contains("cannot save the work") || rig.log().contains("session ended")
    });
    limit(&usual);

    let session = rig.wait(&session.id).ended("success");
    assert_eq!(changed_files(&rig, &session), "A\tfile");
}

#[test]
fn a_run_on_a_working_copy_says_that_uncommitted_edits_stay_behind() {
    let rig = rig();
    let run = |more: &[&str]| {
        let mut command = rig.command(&[&["run", "dev", ".", "--request", "true"], more].concat());
        Output::of(command.current_dir(rig.dir.join("mine"))).exits(0)
    };
    let mark = format!("touch {}/ran", rig.dir.display());
    let setup = format!(
        "cd mine
        git branch other
        echo '* filter=x' > .git/info/attributes
        touch README a.log
        git config filter.x.clean '{mark}'
        git config core.fsmonitor '{mark}'"
    );
    rig.sh(&setup).exits(0);
    assert!(!run(&[]).stderr.contains("uncommitted"));

    rig.sh("echo edit > mine/README").exits(0);
    run(&[]).says("has uncommitted changes, which the session does not get");
    assert!(!run(&["--ref", "other"]).stderr.contains("uncommitted"));
    assert!(!rig.dir.join("ran").exists());
}
