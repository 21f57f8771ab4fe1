//! A task goes on with all of its work, also with what only a kept checkout has.

use agentd_testkit::{Image, Rig, Session};
use serde_json::json;

use super::leavings::patched;

const SMALL_RECORD: &str = "publish = \"branch\"\nlimits = { record = \"1MiB\" }";

fn resume(rig: &Rig, earlier: &Session, script: &str) -> Session {
    rig.session(&["resume", "--session", &earlier.id, "--request", script]).ended("success")
}

#[test]
fn the_missing_parts_come_back_without_what_verify_left() {
    let rig = Rig::with(Image::Glibc, &format!("{SMALL_RECORD}\nverify = [\"touch\", \"dump\"]"));

    let script = "
        mkdir deep
        head -c 2000000 /dev/urandom > deep/large
        git init -q --template= inner
        git -C inner -c user.name=a -c user.email=a@b commit -q --allow-empty -m inside
        echo plain > plain
        rm .runa; mkdir .runa; echo misplaced > .runa/note";
    let first = rig.run(script);
    let kept = &first.json["changes"]["kept_checkout"];
    assert_eq!(kept["parts"], json!([".runa", "deep/large", "inner/.git"]));

    let script = "
        ls
        wc -c < deep/large
        git -C inner log --format=%s
        cat .runa/note
        rm -r deep inner";
    let second = resume(&rig, &first, script);
    assert_eq!(second.output(), "README\ndeep\ninner\nplain\n2000000\ninside\nmisplaced\n");
    assert_eq!(patched(&second), ["plain"]);
    assert_eq!(second.json["publication"]["status"], "published");

    // The first one's is still there. Without it, the work is partial for good.
    rig.sh(&format!("rm {}/deep/large", kept["path"])).exits(0);
    let partial = resume(&rig, &first, "test ! -e deep");
    let reason = partial.json["publication"]["reason"].as_str().unwrap();
    assert!(reason.contains("only partly here"), "{reason}");
}

#[test]
fn a_clone_that_could_not_be_saved_comes_back_whole_and_the_host_runs_nothing_of_it() {
    let rig = Rig::with(Image::Glibc, SMALL_RECORD);
    rig.sh("cd origin; seq 200000 > big; echo > old; git add .; git commit -qm more").exits(0);

    let script = format!(
        "head -c 2000000 /dev/urandom > large
        git add large
        git commit -qm large
        rm old
        echo plain > plain
        git config core.fsmonitor 'touch {}/ran 2>/dev/null; false'",
        rig.dir.display()
    );
    let first = rig.run(&script);
    assert_eq!(first.json["changes"]["refs"], json!([]));

    let script = "git log -1 --format=%s; git reset -q HEAD~; rm large";
    let second = resume(&rig, &first, script);
    assert_eq!(second.output(), "large\n");
    assert_eq!(patched(&second), ["old", "plain"]);
    assert_eq!(second.json["changes"]["kept_checkout"], json!(null));
    assert!(!rig.dir.join("ran").exists());
}

#[test]
fn a_value_that_has_been_rotated_since_is_neither_pushed_nor_shown() {
    let mut rig = Rig::default();
    let key = format!(
        r#"credentials = [{{ name = "KEY", command = ["cat", "{}/key"] }}]"#,
        rig.dir.display()
    );
    rig.sh("echo the-first-value > key").exits(0);
    rig.profile("dev", Image::Busybox, &format!("{SMALL_RECORD}\n{key}")).start();

    let kept = rig.run("echo $KEY > large; head -c 2000000 /dev/urandom >> large");
    let flagged = rig.run("echo $KEY > work");
    assert_eq!(kept.json["changes"]["credentials_found"], json!([]));
    let unrotated = resume(&rig, &kept, "rm large; touch clean");
    assert_eq!(unrotated.json["publication"]["status"], "published");

    rig.sh("echo the-second-value > key").exits(0);
    let laundered = resume(&rig, &kept, "head -1 large > work; rm large");
    let both = resume(&rig, &flagged, "echo $KEY >> work");
    let later = resume(&rig, &both, "true");
    for session in [laundered, both, later] {
        assert_eq!(session.json["masking"], "incomplete");
        assert_eq!(session.json["publication"]["status"], "withheld");
        assert!(!rig.cli(&["diff", &session.id]).says("# No patch").stdout.contains("-value"));
    }
}
