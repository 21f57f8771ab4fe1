//! What the operator looks at after a night: `add`, `tasks`, `report` and `retry`.

use std::fs::{self, File};

use agentd_testkit::{Image, Output, Rig, until};
use serde_json::{Value, json};

const BACKLOG: &str = r#"
[[tasks]]
key = "schema"
profile = "dev"
title = "Add the column"
repo = "../origin"
request = "test -e tried || { touch tried; exit 5; }"

[[tasks]]
key = "api"
profile = "dev"
title = "Expose it"
repo = "../origin"
request = "touch api"
after = ["schema"]
"#;

fn titles(items: &Value) -> Vec<&str> {
    items.as_array().unwrap().iter().map(|item| item["title"].as_str().unwrap()).collect()
}

#[test]
fn a_backlog_is_reported_by_task_until_its_failure_is_mended() {
    let rig = Rig::with(Image::Busybox, "");
    let report = || rig.cli(&["report", "--json"]).json();
    fs::create_dir(rig.dir.join("plans")).unwrap();
    let path = rig.dir.join("plans/backlog.toml");

    fs::write(&path, BACKLOG.replace("after", "afer")).unwrap();
    rig.cli(&["add", "plans/backlog.toml"]).exits(2).says("line 15").says("did you mean after?");
    rig.cli(&["tasks", "--all"]).says("No task matches");

    fs::write(&path, format!("\u{feff}{}", BACKLOG.replace('\n', "\r\n"))).unwrap();
    let added = rig.cli(&["add", "plans/backlog.toml", "--json"]).json();
    assert_eq!(titles(&added), ["Add the column", "Expose it"]);
    let [schema, api] = [0, 1].map(|index| added[index]["task_id"].as_str().unwrap());

    let mut again = rig.command(&["add", "-"]);
    again.current_dir(rig.dir.join("plans")).stdin(File::open(&path).unwrap());
    Output::of(&mut again).exits(0).says("(known)").says("Added 0 tasks, and knew 2");

    rig.wait(schema).ended("work_failed");
    until("the follower to be stuck", || titles(&report()["waiting"]) == ["Expose it"]);
    assert_eq!(titles(&report()["failed"]), ["Add the column"]);
    rig.cli(&["tasks"]).says("Expose it").says("agentd retry");
    assert_eq!(rig.cli(&["ps", "--failed", "--json"]).json()[0]["session_id"], schema);

    rig.cli(&["retry", "--failed"]).exits(0).says("Add the column");
    rig.wait(api).ended("success");

    let mended = report();
    assert_eq!(mended["failed"], json!([]));
    assert_eq!(mended["waiting"], json!([]));
    assert_eq!(titles(&mended["changed"]), ["Add the column", "Expose it"]);
    assert_eq!(mended["profiles"]["dev"]["sessions"], json!({ "success": 2, "work_failed": 1 }));
    let attempts = rig.cli(&["ps", "--work-unit", "schema", "--json"]).json();
    assert_eq!(attempts.as_array().unwrap().len(), 2);

    rig.cli(&["retry", "--failed"]).exits(0).says("no failure");
    rig.cli(&["retry", api]).exits(2);
    rig.cli(&["tasks"]).says("No task is open");
}

#[test]
fn a_question_stays_in_the_report_and_a_failure_until_its_work_unit_is_done() {
    let rig = Rig::with(Image::Busybox, "spawn = [\"dev\"]");
    let run = |title: &str, more: &[&str], script: &str| {
        rig.session(
            &[&["run", "dev", "--session", "--title", title, "--request", script], more].concat(),
        )
    };

    run("First try", &["--work-unit", "7"], "exit 5");
    run("Other unit", &["--work-unit", "8"], "exit 5");
    run("Second try", &["--work-unit", "7"], "true");
    let child = r#"agentd spawn dev --title Child --request "agentd park --until 2990-01-01""#;
    let asking = run("Parent", &[], &format!("{child}; agentd park --ask 'Which branch?'"));

    let report = |since: &str| rig.cli(&["report", "--json", "--since", since]).json();
    until("the child to park", || titles(&report("1d")["on_hold"]) == ["Child"]);
    assert_eq!(titles(&report("1d")["failed"]), ["Other unit"]);
    assert_eq!(titles(&report("2999-01-01")["waiting"]), ["Parent"]);
    rig.cli(&["report"]).says(&format!("asks: Which branch? (agentd say {:.8}", asking.id));

    let tree = rig.cli(&["tasks"]).text();
    let [_, parent, child] = tree.lines().collect::<Vec<_>>()[..] else { panic!("{tree}") };
    assert!(parent.ends_with("asks: Which branch?"), "{tree}");
    assert!(child.starts_with("└ ") && child.contains("Child"), "{tree}");

    rig.session(&["stop", &asking.id]).ended("cancelled");
    until("the tree to stop", || rig.cli(&["tasks", "--json"]).text() == "[]");
    assert_eq!(report("1d")["waiting"], json!([]));
}
