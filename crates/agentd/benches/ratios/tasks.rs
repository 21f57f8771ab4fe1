//! What it costs to wake a task, to queue many, to keep them waiting, and to find one.

use std::fs;
use std::time::{Duration, Instant, SystemTime};

use agentd_testkit::{Rig, until};

use crate::fixture::{Fixture, LARGE, SMALL, Shape};
use crate::history::with_history;
use crate::memory::{report_at_rest, report_wake_ups};
use crate::timing::{bare_run, compare, report, settle};

/// It has work to restore, and leaves a file as its first instruction.
const PARKS: &str = ": > .runa/$AGENTD_SESSION_ID; echo more >> README; agentd park --ask More?";

pub fn measure_wakes() {
    measure_wake("20 files", SMALL, 31);
    measure_wake("20,000 files", LARGE, 9);
}

pub fn measure_backlogs() {
    let fixture = Fixture::new(SMALL);
    let rig = &fixture.rig;
    for _ in 0..20 {
        fixture.session();
    }
    add(&fixture, "gate", 0);
    let before = report_at_rest("the daemon with one task waiting", rig.pid());

    let mut round = 0;
    let thousand = || {
        round += 1;
        add(&fixture, &format!("round-{round}"), 1000)
    };
    compare("add of 1,000 tasks", "R", 9, thousand, bare_run);
    let after = report_at_rest("the daemon with 10,000 tasks waiting", rig.pid());
    report("what those add to it", after - before, "MB", "");
    report_wake_ups("the daemon with 10,000 tasks waiting", rig.pid());

    for command in ["tasks", "report"] {
        compare(
            &format!("10,000 waiting: {command}"),
            "R",
            5,
            || fixture.time(&[command]),
            bare_run,
        );
    }
    compare("10,000 waiting: whole session", "R", 15, || fixture.session(), bare_run);
}

fn measure_wake(what: &str, shape: Shape, rounds: usize) {
    let fixture = Fixture::new(shape);
    let id = fixture.rig.detach("dev", PARKS);
    let what = format!("say to the woken first instruction, {what}");
    compare(&what, "R", rounds, || wake(&fixture.rig, &id), bare_run);
}

/// The task is parked again when this returns.
fn wake(rig: &Rig, id: &str) -> Duration {
    let until_parked = || until("the seal", || rig.cli(&["ps", "--json"]).json()[0].is_null());
    until_parked();
    settle();

    let (said, start) = (SystemTime::now(), Instant::now());
    rig.cli(&["say", id, "Yes"]).exits(0);
    // Looking would take a core from the session.
    std::thread::sleep(Duration::from_secs(1).saturating_sub(start.elapsed()));
    until_parked();

    let woken = rig.session(&["show", "last"]).ended("parked");
    let begun = woken.record.join("runa").join(&woken.id).metadata().unwrap().modified().unwrap();
    begun.duration_since(said).unwrap()
}

/// Each follows the one before it, and the first a task that waits for an answer.
fn add(fixture: &Fixture, name: &str, tasks: usize) -> Duration {
    let table = |key: &str, request: &str, after: &[String]| {
        format!(
            "[[tasks]]\nkey = {key:?}\nprofile = \"dev\"\nrequest = {request:?}\nafter = {after:?}\n"
        )
    };
    let mut backlog = table("gate", "agentd park", &[]);
    let mut last = "gate".to_owned();
    for number in 0..tasks {
        let key = format!("{name}-{number}");
        let request = format!("Mend the parser for case {number}, and add a test that shows it");
        backlog += &table(&key, &request, &[std::mem::replace(&mut last, key.clone())]);
    }
    fs::write(fixture.rig.dir.join("backlog.toml"), backlog).unwrap();
    fixture.time(&["add", "backlog.toml"])
}

pub fn measure_search() {
    let (fixture, _) = with_history(100_000);
    // This one waits for the index of the rebuilt ledger.
    fixture.rig.cli(&["search", "case 99999"]).says("99999");

    for text in ["parser", "case 54321", "README", "nowhere"] {
        let what = format!("100,000 records: search {text}");
        compare(&what, "R", 9, || fixture.time(&["search", text]), bare_run);
    }
}
