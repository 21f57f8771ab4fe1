//! `--after` and `agentd add`.

use std::fs;

use agentd_testkit::{Image, Output, Rig, until};
use serde_json::json;

use super::{restart_without_ledger, task, tasks};

/// Each task is its key, its request and the keys that it follows.
fn add(rig: &Rig, backlog: &[(&str, &str, &[&str])]) -> Output {
    let table = |(key, request, after): &(&str, &str, &[&str])| {
        format!(
            "[[tasks]]\nkey = {key:?}\nprofile = \"dev\"\nrequest = {request:?}\nafter = {after:?}\n"
        )
    };
    fs::write(rig.dir.join("backlog.toml"), backlog.iter().map(table).collect::<String>()).unwrap();
    rig.cli(&["add", "backlog.toml", "--json"])
}

fn ids(added: Output) -> Vec<String> {
    let tasks = added.exits(0).json();
    tasks.as_array().unwrap().iter().map(|task| task["task_id"].as_str().unwrap().into()).collect()
}

#[test]
fn followers_wait_for_a_failed_predecessors_retry_and_start_from_all_the_work() {
    let mut rig = Rig::with(Image::Busybox, "");
    let backlog: [(_, _, &[_]); 3] = [
        ("api", "cat schema docs; agentd inbox", &["schema", "docs"]),
        ("schema", "echo column > schema; test -n \"$AGENTD_WAKE\"", &[]),
        ("docs", "echo page > docs", &[]),
    ];
    let added = ids(add(&rig, &backlog));
    let [api, schema, docs] = &added[..] else { panic!("{added:?}") };
    rig.wait(schema).ended("generic_failure");
    rig.wait(docs).ended("success");
    rig.cli(&["say", api, "mind the index"]).exits(0);

    restart_without_ledger(&mut rig);
    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0);
    let waiting = task(&rig, api);
    assert_eq!((&waiting["state"], &waiting["after"]), (&json!("waiting"), &json!([schema, docs])));
    let listed = rig.cli(&["tasks"]).says(&format!("which has failed: agentd retry {schema:.8}"));
    listed.says("KEY").says(&format!("{api:.8}  api  dev"));

    rig.cli(&["retry", "--failed"]).exits(0);
    let done = rig.wait(api).ended("success");
    assert_eq!(done.output(), "column\npage\nmind the index\n");
    assert_eq!(done.json["work_unit"], "api");

    let again = ids(add(&rig, &[&backlog[..], &[("last", "cat docs", &["api"])]].concat()));
    assert_eq!(again[..3], added);
    assert_eq!(rig.wait(&again[3]).ended("success").output(), "page\n");
    assert_eq!(tasks(&rig).len(), 4);
}

#[test]
fn a_backlog_with_a_fault_is_refused_whole() {
    let rig = Rig::with(Image::Busybox, "");
    let good = ("good", "true", &[][..]);
    add(&rig, &[good, ("a", "true", &["b"]), ("b", "true", &["a"])])
        .exits(2)
        .says("a after b after a");
    add(&rig, &[good, ("a", "true", &["goood"])])
        .exits(2)
        .says("unknown key \"goood\"; did you mean good?");
    add(&rig, &[good, good]).exits(2).says("twice");
    rig.cli(&["run", "dev", "--after", "12345678", "--detach"])
        .exits(2)
        .says("no session 12345678");
    assert_eq!(tasks(&rig).len(), 0);

    add(&rig, &[good]).exits(0);
    add(&rig, &[("new", "true", &[]), ("good", "false", &[])]).exits(2).says("another request");
    assert_eq!(tasks(&rig).len(), 1);
}

#[test]
fn every_problem_of_a_backlog_is_named_at_once() {
    let rig = Rig::with(Image::Busybox, "");
    add(&rig, &[("old", "true", &[])]).exits(0);
    let backlog = r#"tasks = [
        { key = "lost", profile = "nobody", request = "x", after = ["old", "nothing"] },
        { key = "fine", profile = "dev", request = "x", after = ["lost"] },
        { key = "fine", profile = "dev", request = "x" },
        { key = "old", profile = "dev", request = "false" },
        { key = "a", profile = "dev", request = "x", after = ["b"] },
        { key = "b", profile = "dev", request = "x", after = ["a"] },
        { key = "c", profile = "dev", request = "x", after = ["c"] },
    ]"#;
    fs::write(rig.dir.join("faulty.toml"), backlog).unwrap();

    let refused = rig.cli(&["add", "faulty.toml"]).exits(2).says("has 6 problems");

    let expected =
        ["nobody", "key \"nothing\"", "twice", "another request", "a after b after a", "c after c"];
    let lines: Vec<&str> = refused.stderr.lines().skip(1).collect();
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    assert!(lines.iter().zip(expected).all(|(line, part)| line.contains(part)), "{lines:#?}");

    let many: Vec<String> = (0..150).map(|number| format!("absent-{number}")).collect();
    let many: Vec<&str> = many.iter().map(String::as_str).collect();
    add(&rig, &[("new", "true", &many)]).exits(2).says("100 problems or more");
    assert_eq!(tasks(&rig).len(), 1);
}

#[test]
fn a_new_order_for_a_task_that_waits_is_refused() {
    let rig = Rig::with(Image::Busybox, "");
    let gate = ("gate", "agentd park", &[][..]);
    add(&rig, &[gate, ("a", "true", &["gate"])]).exits(0);

    add(&rig, &[gate, ("a", "true", &[])]).exits(2).says("another after");
    add(&rig, &[gate, ("a", "true", &["gate"])]).exits(0);
}

#[test]
fn a_follower_that_is_stopped_and_retried_still_waits() {
    let rig = Rig::with(Image::Busybox, "");
    let first = rig.paused("dev", "pause; echo done > first");
    let id =
        rig.cli(&["run", "dev", "--detach", "--after", &first.id, "--request", "cat first"]).text();
    rig.session(&["stop", &id]).ended("cancelled");

    rig.cli(&["retry", &id]).exits(0);
    until("the wait", || task(&rig, &id)["waits_for"]["kind"] == "tasks");
    rig.release(&first);
    assert_eq!(rig.wait(&id).ended("success").output(), "done\n");
}
