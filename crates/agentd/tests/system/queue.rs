//! The queue, and the commands that look at sessions.

use std::fs;

use agentd_testkit::{Image, Process, Rig, Signal, until};
use serde_json::json;

fn states(rig: &Rig) -> Vec<String> {
    rig.sessions().iter().map(|session| session["state"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn runs_wait_in_order_and_a_full_profile_holds_up_no_other() {
    let mut rig = Rig::default();
    rig.daemon_keys.insert("max_sessions", json!(2));
    rig.profile("narrow", Image::Busybox, "max_sessions = 1")
        .profile("dev", Image::Busybox, "")
        .start();

    let first = rig.paused("narrow", "pause");
    let waiting = [(); 2].map(|()| rig.detach("narrow", "true"));
    let other = rig.paused("dev", "pause");
    let over_the_limit = rig.detach("dev", "echo ran");

    assert_eq!(states(&rig), ["running", "queued", "queued", "running", "queued"]);
    assert_eq!(rig.session(&["stop", &over_the_limit]).ended("cancelled").output(), "");

    rig.release(&first);
    let [second, third] = waiting.map(|id| rig.wait(&id).ended("success").json);
    assert!(second["end_timestamp"].as_str() <= third["start_timestamp"].as_str());
    rig.release(&other);
}

#[test]
fn queued_runs_outlast_a_drain_a_kill_and_a_lost_ledger() {
    let mut rig = Rig::with(Image::Busybox, "max_sessions = 1");
    fs::write(rig.dir.join("task"), "input").unwrap();

    let draining = rig.paused("dev", "pause");
    let blocker = rig.detach("dev", "until [ -e .runa/go ]; do sleep 0.02; done");
    let queued = rig
        .cli(&["run", "dev", "--detach", "--input", "task", "--request", "cat /agentd/input/task"])
        .text();
    rig.daemon.as_ref().unwrap().signal(Signal::SIGTERM);
    until("the drain", || rig.log().contains("daemon.draining"));
    rig.release(&draining);

    assert_eq!(rig.daemon.take().unwrap().exit_code(), 0);
    assert_eq!(rig.sh("ls audit/dev").text(), draining.id);

    rig.start();
    until("the next run", || states(&rig) == ["sealed", "running", "queued"]);
    rig.end(Signal::SIGKILL);
    rig.sh("rm state/ledger.sqlite*").exits(0);
    rig.start();
    until("the adoption", || states(&rig) == ["sealed", "running", "queued"]);
    rig.release(&rig.session(&["show", &blocker]));

    assert_eq!(rig.wait(&queued).ended("success").output(), "input");
}

#[test]
fn only_infrastructure_failures_are_retried_and_run_follows_the_retries() {
    let rig = Rig::with(Image::Busybox, "repo = \"late\"\nretries = 2");
    fs::write(rig.dir.join("task"), "input").unwrap();

    std::thread::scope(|scope| {
        let script = "cat /agentd/input/task; exit 5";
        let client =
            scope.spawn(|| rig.cli(&["run", "dev", "--input", "task", "--request", script]));
        until("the first failure", || states(&rig) == ["sealed", "queued"]);
        rig.sh("mv origin late").exits(0);
        assert_eq!(client.join().unwrap().exits(5).says("trying again").stdout, "input");
    });

    let [first, second] = &rig.sessions()[..] else { panic!("{:?}", states(&rig)) };
    assert_eq!(first["retried_as"], second["session_id"]);
    assert_eq!(second["retry_of"], first["session_id"]);
    assert_eq!(rig.session(&["run", "dev", "--request", "exit 6"]).json["attempt"], 3);
}

#[test]
fn ps_show_logs_and_stop_tell_people_what_happened() {
    let rig = Rig::with(Image::Busybox, "");
    rig.cli(&["ps"]).exits(0).says("Nothing is queued or running");
    let idle = rig.session(&["run", "dev", "--work-unit", "evil\x1b[2J\nline"]);
    let shown = rig
        .cli(&["show", &idle.id[..6].to_uppercase()])
        .says("changed nothing")
        .says("evil\\u{1b}[2J\\nline");
    assert!(!shown.stdout.contains('\x1b'));

    let running = rig.paused("dev", "echo before; trap 'echo after; exit' TERM; pause");
    let followed = rig.dir.join("followed");
    let mut logs = Process::spawn(
        rig.command(&["logs", "-f", "last"]).stdout(fs::File::create(&followed).unwrap()),
    );
    let table = rig.cli(&["ps", "--all"]).text();

    let columns: Vec<_> = table
        .lines()
        .zip(["STATUS", "success", "running"])
        .map(|(line, word)| line.find(word))
        .collect();
    assert_eq!(columns.len(), 3, "{table}");
    assert!(columns.iter().all(|column| *column == columns[0]), "{table}");
    rig.cli(&["apply", "last"]).exits(2).says("is running");

    let stopped = rig.session(&["stop", &running.id]).ended("cancelled");

    assert!(stopped.read("agentd/events.jsonl").contains("\"stop\""));
    assert!(rig.containers().is_empty());
    assert_eq!(logs.exit_code(), 0);
    assert_eq!(fs::read_to_string(followed).unwrap(), stopped.output());
    assert!(stopped.output().starts_with("before\n"));
    assert!(stopped.output().contains("after\n"));

    rig.cli(&["wait", "last"]).exits(130);

    let count = |filter: &[&str]| {
        rig.cli(&[&["ps", "--json"], filter].concat()).json().as_array().unwrap().len()
    };
    assert_eq!(count(&[]), 0);
    assert_eq!(count(&["--outcome", "Cancelled"]), 1);
    assert_eq!(count(&["--since", "1h"]), 2);
    assert_eq!(count(&["--since", "2999-01-01"]), 0);
    assert_eq!(count(&["--all", "--profile", "other"]), 0);
    assert_eq!(count(&["--all", "--limit", "1"]), 1);
}
