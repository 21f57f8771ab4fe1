//! A follower starts from its predecessors' work, and takes on every reason not to push it.

use agentd_testkit::{Image, Rig, Session};
use serde_json::json;

use super::leavings::patched;

const PUBLISH: &str = "publish = \"branch\"";

fn run(rig: &Rig, profile: &str, after: &[&Session], script: &str) -> Session {
    let mut words = vec!["run", profile, "--request", script];
    words.extend(after.iter().flat_map(|other| ["--after", &other.id]));
    rig.session(&words).ended("success")
}

#[test]
fn work_is_merged_onto_the_newest_commit_and_conflicts_go_to_the_agent() {
    let rig = Rig::with(Image::Glibc, PUBLISH);
    let one = rig.run("echo one | tee one > README; git add .; git commit -qm one");
    let two = rig.run("echo two | tee two > README");

    let forward = run(&rig, "dev", &[&one], "git log --format=%s; echo ${AGENTD_WAKE-none}");
    assert_eq!(forward.output(), "one\nfirst\nnone\n");

    rig.sh("cd origin; touch newer; git add .; git commit -qm newer").exits(0);
    let script = "ls; git status --short; echo $AGENTD_WAKE_CAUSE; cat $AGENTD_WAKE";
    let both = run(&rig, "dev", &[&one, &two], script);
    let output = both.output();
    assert!(output.starts_with("README\nnewer\none\ntwo\nconflict\n"), "{output}");
    assert!(output.contains(&two.id) && output.contains("- README\n"), "{output}");
    assert_eq!(both.json["merged"], json!([one.id, two.id]));
    assert_eq!(both.json["conflicts"], json!(["README"]));
    assert_eq!(both.json["changes"]["unfinished"], "conflicts");
    assert_eq!(both.json["publication"]["status"], "withheld");
    let waiting = rig.cli(&["report", "--json"]).json()["waiting"].clone();
    assert_eq!(waiting[0]["task_id"], both.id, "{waiting}");

    let heir = run(&rig, "dev", &[&both], "cat $AGENTD_WAKE");
    assert!(heir.output().contains("- README\n"), "{}", heir.output());
    assert_eq!(heir.json["publication"]["status"], "withheld");

    let resolved = rig.session(&["resume", &both.id, "--request", "echo both > README"]);
    assert_eq!(patched(&resolved), ["README", "one", "two"]);
    assert_eq!(resolved.json["publication"]["status"], "published");
}

#[test]
fn commits_that_the_remote_has_dropped_do_not_come_back() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Glibc, "").profile("other", Image::Glibc, "").start();
    let setup = "
        cd origin
        git lfs install --local
        git lfs track '*.bin'
        echo large > a.bin
        git add .
        git commit -qm lfs
        touch purged
        git add .
        git commit -qm purged";
    rig.sh(setup).exits(0);
    let first = rig.run("echo work | tee work > a.bin");
    rig.sh("cd origin; git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now")
        .exits(0);

    let follower = run(&rig, "other", &[&first], "ls; cat a.bin; git log --format=%s HEAD~");

    assert_eq!(follower.output(), "README\na.bin\nwork\nwork\nlfs\nfirst\n");
}

#[test]
fn every_reason_not_to_push_passes_down_a_chain() {
    let mut rig = Rig::default();
    let key = r#"credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]"#;
    rig.profile("dev", Image::Busybox, PUBLISH)
        .profile("keyed", Image::Busybox, key)
        .profile("careful", Image::Busybox, "publish = \"approve\"")
        .start();
    let second_after = |profile, script| {
        let first = run(&rig, profile, &[], script);
        let between = run(&rig, "dev", &[&first], "true");
        run(&rig, "dev", &[&between], "cat work > .runa/copy")
    };

    let leaked = second_after("keyed", "echo $KEY > work");
    assert_eq!(leaked.json["publication"]["reason"], "it contains the credential KEY");
    assert_eq!(leaked.read("runa/copy"), "[masked:KEY]\n");
    assert!(leaked.read("agentd/changes.patch").contains("+[masked:KEY]"));

    let partial = second_after("dev", "touch work; mkdir -p inner/.git");
    let reason = partial.json["publication"]["reason"].as_str().unwrap();
    assert!(reason.contains("only partly here: a bundle cannot hold a nested clone"), "{reason}");

    let unapproved = second_after("careful", "touch work");
    assert_eq!(unapproved.json["publication"]["status"], "waiting");
    assert_eq!(rig.sh("git -C origin branch --list 'agentd/*'").text(), "");
}

#[test]
fn a_credential_that_came_with_the_work_is_masked_in_what_the_taker_says() {
    let mut rig = Rig::default();
    let key = r#"credentials = [{ name = "KEY", command = ["echo", "the-secret-value"] }]"#;
    rig.profile("keyed", Image::Busybox, key).profile("dev", Image::Busybox, "").start();
    let first = run(&rig, "keyed", &[], "echo $KEY > work");

    let script = r#"agentd tell "$(cat work)"; cat work; echo ${KEY-unset}; exit 3"#;
    let taker = rig.session(&["run", "dev", "--after", &first.id, "--request", script]);

    assert_eq!(taker.events("note")[0]["text"], "[masked:KEY]");
    assert!(taker.json["awaits"]["question"].as_str().unwrap().contains("[masked:KEY]"));
    assert!(!taker.read("agentd/events.jsonl").contains("the-secret-value"));
    assert_eq!(taker.output(), "[masked:KEY]\nunset\n");

    let live = rig.cli(&["run", "dev", "--after", &first.id, "--request", "cat work"]);
    assert_eq!(live.exits(0).stdout, "[masked:KEY]\n");
}

#[test]
fn init_is_given_no_value_but_the_one_in_the_work() {
    let key = |value: &str, more: &str| {
        format!(r#"credentials = [{{ name = "KEY", command = ["echo", "{value}"]{more} }}]"#)
    };
    let mut rig = Rig::default();
    rig.profile("keyed", Image::Busybox, &key("the-secret-value", ""))
        .profile("unrelated", Image::Busybox, &key("an-unrelated-value", ""))
        .profile("broker", Image::Busybox, &key("a-brokered-value", r#", hosts = ["a.invalid"]"#))
        .profile("dev", Image::Busybox, "")
        .start();
    let first = run(&rig, "keyed", &[], "echo $KEY > work");
    let between = run(&rig, "broker", &[&first], "true");

    // What init does not mask, it has not been given.
    let last = run(&rig, "dev", &[&between], "cat work; echo an-unrelated-value a-brokered-value");

    assert_eq!(last.output(), "[masked:KEY]\nan-unrelated-value a-brokered-value\n");
}

#[test]
fn work_that_no_verify_has_passed_is_not_pushed_by_a_follower() {
    let rig = Rig::with(Image::Busybox, PUBLISH);
    let failed = rig.session(&["run", "dev", "--request", "touch work; exit 1"]);
    let done = rig.session(&["resume", &failed.id, "--request", "exit 4"]).ended("nothing_ready");

    let follower = run(&rig, "dev", &[&done], "test -e work");

    let reason = follower.json["publication"]["reason"].as_str().unwrap();
    assert!(reason.ends_with("is not verified: that session ended as nothing_ready"), "{reason}");
}
