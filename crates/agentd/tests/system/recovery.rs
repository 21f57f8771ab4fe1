//! A fault in one place stays there, and the daemon gets over it.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use agentd_testkit::{Image, Process, Rig, Signal, until, within};
use chrono::{Timelike, Utc};

fn change_ledger(rig: &Rig, sql: &str) {
    let ledger = rusqlite::Connection::open(rig.dir.join("state/ledger.sqlite")).unwrap();
    assert_eq!(ledger.execute(sql, []).unwrap(), 1, "{sql}");
}

#[test]
fn a_fire_without_descriptors_is_late_but_not_lost_and_nor_is_the_next() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "schedule = \"* * * * *\"");
    until("a minute with time left", || Utc::now().second() < 45);
    rig.start();
    let limit_descriptors = |most| rig.sh(&format!("prlimit --pid {} --nofile={most}:", rig.pid()));

    until("the minute's end", || Utc::now().second() >= 57);
    limit_descriptors(3).exits(0);
    until("the next minute", || (2..50).contains(&Utc::now().second()));
    limit_descriptors(1000).exits(0);

    let fires = || rig.sessions().iter().filter(|session| session["outcome"] == "success").count();
    within(Duration::from_secs(100), "both fires", || (fires() == 2).then_some(()));
    assert_eq!(rig.cli(&["ps", "--skipped", "--json"]).text(), "[]");
}

#[test]
fn a_panic_in_one_sessions_task_ends_only_that_session_and_saves_its_work() {
    let mut rig = Rig::with(Image::Busybox, "");
    let doomed = rig.paused("dev", "echo work > file; pause");
    let other = rig.paused("dev", "pause");
    rig.end(Signal::SIGQUIT);
    // No duration can be made of this.
    let spoil = "UPDATE sessions SET entry = json_set(entry, '$.summary.timeout_seconds', -1.0)";
    change_ledger(&rig, &format!("{spoil} WHERE id = '{}'", doomed.id));

    rig.start();
    until("the seal", || rig.session(&["show", &doomed.id]).json["state"] == "sealed");
    rig.wait(&doomed.id).ended("interrupted").because("agentd has a fault");
    rig.cli(&["diff", &doomed.id]).says("+work");

    rig.release(&other);
    rig.wait(&other.id).ended("success");
    assert!(rig.containers().is_empty());
}

#[test]
fn metrics_and_pauses_answer_while_the_ledger_is_rebuilt() {
    let rig = Rig::with(Image::Busybox, "");
    rig.run("true");
    // A rebuild reads this, and so lasts until the test closes it.
    let slow = "state/sessions/11111111-2222-4333-8444-555555555555";
    rig.sh(&format!("mkdir {slow}; mkfifo {slow}/request.json")).exits(0);
    let ledger = rusqlite::Connection::open(rig.dir.join("state/ledger.sqlite")).unwrap();
    ledger.execute_batch("DROP TABLE sessions").unwrap();
    drop(ledger);
    let mut listing = Process::spawn(rig.command(&["show", "last"]).stdout(Stdio::null()));
    let slow_file = rig.dir.join(slow).join("request.json");
    let rebuild = fs::File::options().write(true).open(slow_file).unwrap();

    for _ in 0..3 {
        rig.sh("curl -fsS --max-time 20 --unix-socket agentd.sock http://agentd/metrics")
            .exits(0)
            .says("agentd_sessions");
    }
    rig.cli(&["pause"]).exits(0);

    drop(rebuild);
    assert_eq!(listing.exit_code(), 0);
}

#[test]
fn a_queued_run_keeps_its_profile_through_a_reload_and_waits_for_it_after_a_restart() {
    let mut rig = Rig::with(Image::Busybox, "max_sessions = 1");
    let (running, queued) = (rig.paused("dev", "pause"), rig.detach("dev", "echo ran"));
    let with_dev = rig.profiles.clone();
    rig.profiles = with_dev.replace("\"dev\"", "\"renamed\"");
    rig.write_config();
    rig.cli(&["reload"]).exits(2).says("nothing has changed").says(&queued);

    rig.end(Signal::SIGQUIT);
    rig.start().release(&running);
    rig.wait(&running.id).ended("success");
    rig.cli(&["reload"]).exits(0);
    assert_eq!(rig.session(&["show", &queued]).json["state"], "queued");
    assert!(rig.log().contains("the config has no profile dev"));

    rig.profiles = with_dev;
    rig.write_config();
    rig.cli(&["reload"]).exits(0);
    assert_eq!(rig.wait(&queued).ended("success").output(), "ran\n");
}

#[test]
fn resumed_work_is_withheld_if_its_parents_findings_cannot_be_read() {
    let rig = Rig::with(
        Image::Busybox,
        "publish = \"branch\"\ncredentials = [{ name = \"KEY\", file = \"key\" }]",
    );
    rig.sh("echo the-first-value > key").exits(0);
    let leaky = rig.run("echo $KEY > leak");
    rig.sh("echo the-second-value > key").exits(0);
    let script = "touch .runa/began; until [ -e .runa/go ]; do sleep 0.02; done";
    let resumed = rig.session(&["resume", &leaky.id, "--detach", "--request", script]);
    until("the resumed session", || resumed.record.join("runa/began").exists());

    change_ledger(&rig, &format!("DELETE FROM sessions WHERE id = '{}'", leaky.id));
    rig.release(&resumed);
    assert_eq!(rig.wait(&resumed.id).json["publication"]["status"], "withheld");
    assert_eq!(rig.sh("git -C origin branch --list 'agentd/*'").text(), "");
}
