//! Claude Code and Codex as clients of `agentd mcp`.

use std::fs;

use agentd_testkit::{Image, Rig, agentd_script, until};
use serde_json::json;

use crate::example::{Example, assert_has};

const CHILD: &str = "cat draft > result; agentd ask 'Which colour?' >> result";

fn newest_task(rig: &Rig) -> String {
    let tasks = rig.cli(&["tasks", "--all", "--json"]).json();
    tasks.as_array().unwrap().last().unwrap()["task_id"].as_str().unwrap().to_owned()
}

fn lead_a_child(agent: &str) {
    let mut example = Example::of(agent);
    let rig = &mut example.rig;
    rig.profiles =
        rig.profiles.replacen("name = \"dev\"", "name = \"dev\"\nspawn = [\"worker\"]", 1);
    rig.profile("worker", Image::Busybox, "");
    // So the child runs only if an agent that sits in `wait` is idle enough to give up its place.
    rig.daemon_keys.insert("max_sessions", 1.into());
    example.reload();
    let id = example.start("Delegate");
    let Example { model, rig, .. } = &mut example;

    // Codex would otherwise offer them only within scripts, which it has the model poll.
    assert_has(&model.request().to_string(), "Start a child task");
    assert_has(&model.shell("echo sketch > draft").mcp("spawn", json!({})).result(), "profile");
    let spawned = model.mcp("spawn", json!({ "profile": "worker", "request": CHILD })).result();
    let child = newest_task(rig);
    assert_has(&spawned, &child);

    assert_has(&model.mcp("wait", json!({ "ids": [child] })).result(), "It asks: Which colour?");
    model.mcp("ask", json!({ "text": "Do you like teal?" }));
    until("the question", || {
        rig.session(&["show", &id]).json["questions"][0] == "Do you like teal?"
    });
    rig.cli(&["say", &id, "Teal is fine"]).exits(0);
    assert_has(&model.result(), "Teal is fine");

    model.mcp("say", json!({ "id": child, "text": "teal" }));
    assert_has(&model.mcp("wait", json!({})).result(), &format!("the branch agentd/{child}"));
    model.shell(&format!("git checkout agentd/{child} -- result"));
    model.mcp("tell", json!({ "text": "It is teal" })).say("Done.");

    let parent = rig.wait(&id).ended("success");
    assert_eq!(parent.events("note")[0]["text"], "It is teal");
    rig.cli(&["diff", &id]).says("+sketch\n+teal\n");
}

/// The agent stands for the operator's own. Its container has the folder of a second daemon, and
/// its `agentd` is the host's command for that daemon.
fn operate_a_daemon(agent: &str) {
    let operated = Rig::with(Image::Busybox, "");
    let folder = operated.dir.display();
    let mut example = Example::of(agent);
    example.rig.profiles +=
        &format!("[[profiles.mounts]]\nsource = \"{folder}\"\ntarget = \"{folder}\"\n");
    // That mount leaves this image a `/tmp` that only root may write to.
    example.rig.profiles = example.rig.profiles.replacen("BASE=", "export TMPDIR=$HOME; BASE=", 1);
    let script = agentd_script(&format!("--config {folder}/agentd.toml"));
    fs::write(example.rig.dir.join("seen/bin/agentd"), script).unwrap();
    example.reload();
    let id = example.start("Operate");
    let Example { model, rig, .. } = &mut example;

    let request = "agentd ask 'Which colour?' > result; echo painted $((6 * 7))";
    let started = model.mcp("run", json!({ "profile": "dev", "request": request })).result();
    let task = newest_task(&operated);
    assert_has(&started, &task);

    assert_has(&model.mcp("wait", json!({ "id": task })).result(), "asks: Which colour?");
    assert_has(&model.mcp("tasks", json!({})).result(), &task);
    assert_has(&model.mcp("say", json!({ "id": task, "text": "teal" })).result(), "Answered");
    assert_has(&model.mcp("wait", json!({ "id": task })).result(), "painted 42");
    assert_has(&model.mcp("diff", json!({ "id": task })).result(), "+teal");
    model.say("Done.");
    rig.wait(&id).ended("success");
}

#[test]
fn claude_code_leads_a_child_and_asks() {
    lead_a_child("claude-code");
}

#[test]
fn codex_leads_a_child_and_asks() {
    lead_a_child("codex");
}

#[test]
fn claude_code_operates_a_daemon() {
    operate_a_daemon("claude-code");
}

#[test]
fn codex_operates_a_daemon() {
    operate_a_daemon("codex");
}
