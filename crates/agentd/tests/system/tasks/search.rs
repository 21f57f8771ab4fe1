//! `agentd search`.

use agentd_testkit::{Image, Rig, Signal, project, until};
use serde_json::json;

const KEY: &str = "a-value-that-is-secret";

/// The ids of the tasks that match.
#[track_caller]
fn found(rig: &Rig, text: &str) -> Vec<String> {
    let tasks = rig.cli(&["search", text, "--json"]).exits(0).json();
    tasks.as_array().unwrap().iter().map(|task| task["task_id"].as_str().unwrap().into()).collect()
}

#[test]
fn any_text_is_found_at_once_after_a_rebuild_and_until_it_is_pruned() {
    let mut rig = Rig::default();
    rig.env.insert("KEY", KEY.into());
    rig.profile("dev", Image::Busybox, "credentials = [{ name = \"KEY\", source = \"KEY\" }]")
        .start();

    // What a script writes is spelled so that its request does not match.
    let title = "Mend \"ΟΔΟΣ\" AND --force 修复";
    let script = "mkdir src; touch src/ma''in.rs \"$KEY\"; exit 5";
    let first = rig.session(&["run", "dev", "--title", title, "--request", script]).id;
    let second = rig.detach("dev", "agentd ask \"Which fla\"\"vour of $KEY?\"");
    until("the question", || found(&rig, "flavour") == [&*second]);
    rig.cli(&["say", &second, "Vanilla"]).exits(0);
    rig.wait(&second).ended("success");
    rig.cli(&["say", &second, "Once more"]).exits(0);
    rig.cli(&["stop", &second]).exits(0);

    let check = |rig: &Rig| {
        for text in ["\"οδος\"", "AND", "--force", "修复", "SRC/main.rs", "ain.r", "code 5 mend"]
        {
            assert_eq!(found(rig, text), [&*first], "{text}");
        }
        for text in ["flavour", "vanilla"] {
            assert_eq!(found(rig, text), [&*second], "{text}");
        }
        for text in [KEY, "mend flavour", "\"\"\"", "ma*", "%", "NEAR(a b)"] {
            assert_eq!(found(rig, text), [""; 0], "{text}");
        }
        assert_eq!(found(rig, "$key"), [&*second, &*first]);
    };
    check(&rig);

    rig.cli(&["search", "main.rs"]).says(title).says("path: src/main.rs");
    let newest = rig.cli(&["search", "$KEY", "--limit", "1", "--json"]).json();
    assert_eq!(newest.as_array().unwrap().len(), 1);
    assert_eq!(newest[0]["task_id"], json!(second));
    rig.cli(&["search", " "]).exits(2).says("is empty");
    rig.cli(&["search", "a", "--limit", "1001"]).exits(2).says("1000");

    rig.end(Signal::SIGTERM);
    rig.sh("rm state/ledger.sqlite*").exits(0);
    check(rig.start());

    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0);
    rig.cli(&["search", "$KEY"]).says("No task matches");
    let third = rig.run("true # in a pruned session's place").id;
    assert_eq!(found(&rig, "pruned"), [third]);
    assert_eq!(found(&rig, "mend"), [""; 0]);
}

#[test]
fn the_records_of_release_0_1_0_are_found() {
    let mut rig = Rig::default();
    let fixture = project().join("crates/agentd/tests/fixtures/release-0.1.0");
    rig.sh(&format!("cp -r '{}'/* .; chmod -R u+w audit state", fixture.display())).exits(0);
    rig.profile("writer", Image::Busybox, "").start();

    let shown = rig.cli(&["search", "notes"]).says("3cb5c730");
    shown.says("answer: I added the notes.").says("path: NOTES");
    assert!(!rig.log().contains("ledger.rebuilt"));
}
