//! Tasks: work that waits for an answer, a quota or another task, and then goes on.

mod backlogs;
mod followers;
mod following;
mod handover;
mod in_session;
mod kept;
mod leavings;
mod mcp;
mod morning;
mod outages;
mod parking;
mod resting;
mod search;
mod snapshots;
mod steps;
mod trees;

use std::fs;

use agentd_testkit::{Image, Rig, eventually};
use nix::sys::signal::Signal;
use serde_json::Value;

/// A started daemon with the profile `dev`, whose usual notices go to a file.
fn rig_with_notices(more: &str) -> Rig {
    let mut rig = Rig::default();
    rig.profiles += "[[notify]]\ncommand = [\"sh\", \"-c\", \"cat >> notices\"]\n";
    rig.profile("dev", Image::Busybox, more).start();
    rig
}

/// The events and texts of those so far.
fn notices(rig: &Rig) -> Vec<String> {
    let lines = fs::read_to_string(rig.dir.join("notices")).unwrap_or_default();
    let notices = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    notices.map(|notice| format!("{}: {}", text(&notice["event"]), text(&notice["text"]))).collect()
}

fn tasks(rig: &Rig) -> Vec<Value> {
    rig.cli(&["tasks", "--all", "--json"]).json().as_array().unwrap().clone()
}

fn task(rig: &Rig, id: &str) -> Value {
    tasks(rig).into_iter().find(|task| task["task_id"] == id).unwrap()
}

/// Returns the task once no session of it is under way, and it waits for that `kind` of thing.
#[track_caller]
fn parked(rig: &Rig, id: &str, kind: &str) -> Value {
    eventually(&format!("the task to be parked for {kind}"), || {
        let task = task(rig, id);
        let last = task["sessions"].as_array().unwrap().last().unwrap().as_str().unwrap();
        let is_sealed = rig.session(&["show", last]).json["state"] == "sealed";
        (is_sealed && task["waits_for"]["kind"] == kind).then_some(task)
    })
}

fn restart_without_ledger(rig: &mut Rig) {
    rig.end(Signal::SIGKILL);
    rig.sh("rm state/ledger.sqlite*").exits(0);
    rig.start();
}
