//! The operator's commands follow an id through its task's sessions.

use std::fs::{self, File};

use agentd_testkit::{Image, Output, Process, Rig, Signal, until};
use serde_json::json;

const ASKS_ONCE: &str = r#"
    if [ -z "$AGENTD_WAKE" ]; then echo one > first; agentd park --ask 'Which colour?'
    else cp "$AGENTD_WAKE" second; echo woken; fi"#;

/// Starts `agentd run`, and returns once it has said how to answer.
fn run_until_it_asks(rig: &Rig, name: &str) -> (Process, String) {
    let said = rig.dir.join(name);
    let log = File::create(&said).unwrap();
    let mut command = rig.command(&["run", "dev", "--title", name, "--request", ASKS_ONCE]);
    let run = Process::spawn(command.stdout(log.try_clone().unwrap()).stderr(log));

    let so_far = || fs::read_to_string(&said).unwrap();
    until("the question", || so_far().contains("Which colour?") && so_far().contains("agentd say"));
    let id = so_far().split_whitespace().nth(2).unwrap().to_owned();
    (run, id)
}

#[test]
fn the_first_id_gives_the_finished_work_and_session_takes_only_its_own() {
    let rig = Rig::with(Image::Busybox, "");
    let (mut run, id) = run_until_it_asks(&rig, "paint");

    rig.cli(&["diff", &id]).exits(0).says("+one");
    rig.session(&["wait", "--session", &id]).ended("parked");
    rig.cli(&["show", &id]).says("paint").says("asks: Which colour?");
    rig.cli(&["say", &id, "blue"]).exits(0).says("Answered: Which colour?").says("goes on as");

    assert_eq!(run.exit_code(), 0);
    rig.sh("grep -qx woken paint").exits(0);
    let last = rig.wait(&id).ended("success");
    assert_ne!(last.id, id);
    rig.cli(&["show", &id]).says(&last.id).says("waits for an answer: Which colour?");
    rig.cli(&["show", &last.id]).says(&id).says("answer: blue");

    rig.cli(&["diff", &id]).says("+one").says("+blue");
    assert!(!rig.cli(&["diff", "--session", &id]).text().contains("+blue"));

    rig.sh("git clone -q origin mine").exits(0);
    let apply = |words: &[&str]| Output::of(rig.command(words).current_dir(rig.dir.join("mine")));
    apply(&["apply", &id, "--branch", "topic/paint"]).exits(0).says("topic/paint");
    assert_eq!(rig.sh("git -C mine show topic/paint:second").text(), "blue");
    apply(&["apply", &id, "--branch", "main"]).exits(1).says("another name");
    apply(&["apply", &id, "--branch", "a..b"]).exits(2);

    let resumed = rig.session(&["resume", &id, "--request", "cat second"]).ended("success");
    assert_eq!(resumed.json["parent"], json!(last.id));
    assert_eq!(resumed.output().trim(), "blue");
}

#[test]
fn ctrl_c_stops_a_parked_task_and_its_work_is_still_there() {
    let rig = Rig::with(Image::Busybox, "");
    let (mut run, id) = run_until_it_asks(&rig, "paint");

    run.signal(Signal::SIGINT);

    assert_eq!(run.exit_code(), 130);
    assert_eq!(rig.cli(&["tasks", "--all", "--json"]).json()[0]["state"], "cancelled");
    rig.cli(&["diff", &id]).exits(0).says("has not run").says("+one");
    rig.session(&["stop", &id]).ended("cancelled");
}

#[test]
fn run_goes_on_with_a_resume_that_takes_the_place_of_its_wait() {
    let rig = Rig::with(Image::Busybox, "");
    let (mut run, id) = run_until_it_asks(&rig, "paint");

    rig.cli(&["resume", &id, "--detach", "--request", "exit 5"]).exits(0);

    assert_eq!(run.exit_code(), 5);
}

#[test]
fn run_ends_at_blocked_and_says_how_to_answer() {
    let rig = Rig::with(Image::Busybox, "");
    let script = "\u{feff}test -n \"$AGENTD_WAKE\" ||\r\nexit 3\r\n";
    fs::write(rig.dir.join("request"), script).unwrap();

    let blocked = rig.cli(&["run", "dev", "--request-file", "request", "--json"]).exits(0);
    let id = blocked.says("agentd say").json()["session_id"].as_str().unwrap().to_owned();
    rig.wait(&id).ended("blocked");
    rig.cli(&["say", "last", "Go on"]).exits(0);
    rig.wait(&id).ended("success");

    rig.cli(&["run", "dev", "--request-file", "-"]).exits(2).says("is empty");
    rig.cli(&["run", "dev", "--request-file", "absent"]).exits(2).says("cannot read the request");
}

#[test]
fn the_stat_of_a_running_session_is_that_of_its_saved_work() {
    let rig = Rig::with(Image::Busybox, "");
    let work = r#"mv README MOVED; printf '\0\1' > image; printf '++ a\n-- b\n' > 'é "x" y'"#;
    let session = rig.paused("dev", &format!("{work}; pause"));

    let so_far = rig.cli(&["diff", &session.id, "--stat"]).says("is running").text();
    rig.release(&session);
    rig.wait(&session.id).ended("success");

    let expected = r#" README => MOVED  | 0
 image            | Bin
 é "x" y          | 2 ++
 3 files changed, 2 insertions(+), 0 deletions(-)"#;
    assert_eq!(so_far, expected);
    assert_eq!(rig.cli(&["diff", &session.id, "--stat"]).text(), expected);
}
