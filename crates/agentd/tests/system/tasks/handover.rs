//! Work passes from a parent to its child, and back.

use agentd_testkit::{Image, Rig, until};
use nix::sys::signal::Signal;
use serde_json::json;

use super::leavings::patched;

fn rig(worker: &str) -> Rig {
    let mut rig = Rig::default();
    let publish = "publish = \"branch\"";
    rig.profile("dev", Image::Glibc, &format!("{publish}\nspawn = [\"worker\"]"))
        .profile("worker", Image::Glibc, &format!("{publish}\n{worker}"))
        .start();
    rig
}

#[test]
fn a_child_starts_from_its_parents_work_on_a_commit_that_the_remote_has_dropped() {
    let rig = rig("");
    let script = "
        git init -q --template= inner
        agentd spawn worker --request true 2> .runa/refusal || rm -rf inner
        echo 1 > committed; git add .; git commit -qm parent
        echo 2 > loose
        pause
        child=$(agentd spawn worker --request 'git status --short; cat committed loose > child')
        echo $child > .runa/child
        git add .; git commit -qm loose
        agentd wait $child
        git merge -q --no-edit agentd/$child";
    let parent = rig.paused("dev", script);
    let rewrite = "git commit -q --amend -m other; git reflog expire --expire=now --all";
    rig.sh(&format!("cd origin; {rewrite}; git gc -q --prune=now")).exits(0);
    rig.release(&parent);
    let parent = rig.wait(&parent.id).ended("success");

    assert!(parent.read("runa/refusal").contains("nested clone (inner/.git); remove that"));
    assert_eq!(patched(&parent), ["child", "committed", "loose"]);
    assert!(parent.read("agentd/changes.patch").contains("+1\n+2\n"));
    assert_eq!(parent.json["publication"]["status"], "published");

    let child = rig.session(&["show", parent.read("runa/child").trim()]).ended("success");
    assert_eq!(child.output(), "");
    assert_eq!(child.json["publication"], json!(null));
    assert!(parent.record.join(format!("agentd/children/{}.bundle", child.id)).exists());
    rig.cli(&["audit", "verify"]).exits(0);

    // The branch is still there, although it has been merged.
    let script = format!("git merge-base --is-ancestor agentd/{} HEAD", child.id);
    rig.session(&["resume", &parent.id, "--request", &script]).ended("success");
}

#[test]
fn a_fetched_branch_is_not_the_parents_work_until_it_is_merged() {
    let rig = rig(r#"credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]"#);

    let fetched = rig.run(
        r#"
        child=$(agentd spawn worker --request 'echo $KEY > child')
        agentd wait $child
        agentd tell "$(git show agentd/$child:child)""#,
    );
    assert_eq!(fetched.events("note")[0]["text"], "[masked:KEY]");
    assert_eq!(fetched.json["changes"]["refs"][0]["set_aside"], true);
    assert_eq!(fetched.json["publication"], json!(null));

    let script = "
        test ! -e child
        git merge -q $(git branch --list 'agentd/*')
        cp child .runa/copy";
    let merged = rig.session(&["resume", &fetched.id, "--request", script]).ended("success");
    assert_eq!(merged.json["publication"]["reason"], "it contains the credential KEY");
    assert_eq!(merged.read("runa/copy"), "[masked:KEY]\n");
    for session in [fetched, merged] {
        assert!(session.read("agentd/changes.patch").contains("+[masked:KEY]"));
    }
}

#[test]
fn a_childs_credential_is_masked_in_its_parents_output_even_without_a_daemon() {
    let mut rig =
        rig(r#"credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]"#);
    let script = r#"
        child=$(agentd spawn worker --request 'echo $KEY > child')
        agentd wait $child > /dev/null 2>&1
        git show agentd/$child:child | tee /tmp/value
        head -c 9 /tmp/value
        pause
        tail -c +10 /tmp/value
        echo ${KEY-unset}
        touch .runa/printed"#;
    let parent = rig.paused("dev", script);

    rig.end(Signal::SIGKILL);
    rig.release(&parent);
    until("the rest of the value", || parent.record.join("runa/printed").exists());
    rig.start();

    let parent = rig.wait(&parent.id).ended("success");
    assert_eq!(parent.output(), "[masked:KEY]\n[masked:KEY]\nunset\n");
}

#[test]
fn a_parent_is_told_what_it_does_not_get_and_partial_work_withholds_its_push() {
    let rig = rig("");
    let parent_of = |child: &str| {
        rig.run(&format!("agentd wait $(agentd spawn worker --request '{child}'); touch own"))
    };

    let branched = parent_of(
        "git checkout -qb side; touch a; git add .; git commit -qm a; git checkout -q -; touch b",
    );
    let told = branched.output();
    assert!(
        told.contains("over: its other branches (side)") && told.contains("agentd apply"),
        "{told}"
    );
    assert_eq!(branched.json["publication"]["status"], "published");

    let partial = parent_of("git init -q --template= inner");
    let told = partial.output();
    assert!(
        told.contains("over: what is only in its kept checkout") && !told.contains("the branch"),
        "{told}"
    );
    let reason = partial.json["publication"]["reason"].as_str().unwrap();
    assert!(reason.contains("only partly here"), "{reason}");
}

#[test]
fn spawns_at_the_same_time_share_the_records_limit() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "spawn = [\"worker\"]\nlimits = { record = \"1MiB\" }")
        .profile("worker", Image::Busybox, "")
        .start();

    let script = "
        head -c 250000 /dev/urandom > large
        for n in 1 2 3 4 5 6; do agentd spawn worker --request true >> .runa/children & done
        wait
        agentd wait";
    let parent = rig.run(script);

    let children = parent.read("runa/children").lines().count();
    assert!((1..=4).contains(&children), "{children}");
    assert_eq!(parent.record.join("agentd/children").read_dir().unwrap().count(), children);
}
