//! What a long history costs.

use std::fs;
use std::process::Command;
use std::time::Duration;

use agentd_audit::{AuditRoot, Chain, Record};
use agentd_core::names::SessionId;
use agentd_testkit::{Image, Rig, Session, Signal, free_port, http};

use crate::fixture::{Fixture, ONE_CHANGE, SMALL};
use crate::memory::report_at_rest;
use crate::timing::{bare_run, compare, settle, time, timed};

/// These should cost the same whatever the history. `ID` stands for the first session sealed.
const LOOK_UPS: [&str; 22] = [
    "ps",
    "ps --all --since 1d",
    "ps --all --limit 20 --profile dev",
    "ps --outcome timed_out",
    "show ID",
    "logs ID",
    "diff ID",
    "wait ID",
    "stop ID",
    "report",
    "tasks",
    "approvals",
    "audit verify ID",
    "audit key",
    "audit prune --older-than 10y",
    "reload",
    "pause",
    "unpause",
    "check",
    "schedule",
    "web",
    "doctor",
];

/// What the dashboard's overview and history ask for.
const PAGES: [&str; 4] = [
    "overview",
    "spending",
    "sessions?since=2000-01-01T00:00:00Z&limit=500",
    "sessions?profile=dev&outcome=success&limit=51",
];

/// These read all of it.
const SWEEPS: [&str; 4] = ["ps --all", "ps --all --json", "report --since 10y", "audit verify"];

pub fn measure() {
    let [(usual, _), (mut long, first)] = [10_000, 100_000].map(with_history);
    let start_up = || {
        long.rig.end(Signal::SIGTERM);
        timed(|| drop(long.rig.start().cli(&["show", "last"]).exits(0)))
    };
    compare("100,000 records: start-up to the first answer", "R", 9, start_up, bare_run);
    let run = |fixture: &Fixture, command: &str| {
        fixture.time(&command.replace("ID", &first).split(' ').collect::<Vec<_>>())
    };
    for command in LOOK_UPS {
        compare(&format!("100,000 records: {command}"), "R", 5, || run(&long, command), bare_run);
    }
    long.rig.sh("git clone -q origin own").exits(0);
    let apply = || time(long.rig.command(&["apply", &first]).current_dir(long.rig.dir.join("own")));
    compare("100,000 records: apply ID", "R", 5, apply, bare_run);
    let running = long.rig.paused("dev", "pause");
    for command in ["say last hello", "shell last -- true"] {
        compare(&format!("100,000 records: {command}"), "R", 5, || run(&long, command), bare_run);
    }
    long.rig.release(&running);
    long.rig.wait(&running.id);
    measure_publishing(&long);
    let link = long.rig.cli(&["web"]).text();
    let (site, token) = link.split_once("#token=").unwrap();
    let bearer = format!("Authorization: Bearer {token}");
    for page in PAGES {
        let load = || timed(|| drop(http(&format!("GET {site}v1/{page}"), &[&bearer], "").is(200)));
        compare(&format!("100,000 records: /v1/{page}"), "R", 5, load, bare_run);
    }
    compare("100,000 records: whole session", "R", 15, || long.session(), bare_run);
    compare("100,000 records: resume", "R", 9, || run(&long, "resume ID --request true"), bare_run);
    for command in SWEEPS {
        let what = format!("100,000 records: {command}");
        compare(&what, "with 10,000", 3, || run(&long, command), || run(&usual, command));
    }
    let peak = agentd_testkit::megabytes(long.rig.pid(), "VmHWM");
    crate::timing::report("the daemon's peak after all of those", peak, "MB resident", "");
    report_at_rest("the idle daemon after all of those", long.rig.pid());
    let mut sha256sum = Command::new("find");
    sha256sum.current_dir(&long.rig.dir).args("audit -type f -exec sha256sum {} +".split(' '));
    let verify = || run(&long, "audit verify");
    compare("100,000 records: audit verify", "sha256sum", 1, verify, || time(&mut sha256sum));
    let [long, usual] = [(&long, 100_000), (&usual, 10_000)].map(|(fixture, records)| {
        let mut hours = records / 4;
        move || {
            hours -= 24;
            run(fixture, &format!("audit prune --older-than {hours}h --yes"))
        }
    });
    compare("100,000 records: pruning the oldest day", "with 10,000", 5, long, usual);
}

/// Each round first makes, untimed, the session whose push the command deals with.
fn measure_publishing(fixture: &Fixture) {
    let rig = &fixture.rig;
    let publication = |profile: &str| {
        rig.session(&["run", profile, "--request", ONE_CHANGE]).json["publication"].clone()
    };
    for answer in ["approve", "deny"] {
        let answer_one = || {
            assert_eq!(publication("approve")["status"], "waiting");
            let number = rig.cli(&["approvals", "--json"]).json()[0]["number"].to_string();
            settle();
            fixture.time(&[answer, &number])
        };
        compare(&format!("100,000 records: {answer} N"), "R", 5, answer_one, bare_run);
    }
    let retry = || {
        rig.sh("git -C origin config receive.hideRefs refs/heads/agentd").exits(0);
        assert_eq!(publication("branch")["status"], "failed");
        rig.sh("git -C origin config --unset receive.hideRefs").exits(0);
        settle();
        fixture.time(&["publish", "last"])
    };
    compare("100,000 records: publish ID", "R", 5, retry, bare_run);
}

/// Also returns the id of the first session.
pub fn with_history(records: usize) -> (Fixture, String) {
    let mut fixture = Fixture::with(SMALL, 2, |rig| {
        rig.daemon_keys.insert("listen", format!("127.0.0.1:{}", free_port()).into());
        for way in ["approve", "branch"] {
            rig.profile(way, Image::Busybox, &format!("publish = \"{way}\""));
        }
    });
    let model = fixture.rig.run("echo more >> README; head -c 20000 /dev/urandom > .runa/notes");
    fixture.rig.end(Signal::SIGTERM);
    grow(&fixture.rig, &model, records);
    fixture.rig.start();
    (fixture, model.id)
}

/// Seals copies of `model`, one for every 15 minutes up to now, with agentd's own code.
fn grow(rig: &Rig, model: &Session, records: usize) {
    let root = AuditRoot::at(rig.dir.join("audit"));
    let chain = Chain::open(&rig.dir.join("state"), root.clone()).unwrap();
    let summary = Record::at(model.record.clone()).summary().unwrap();
    let seal = |age: usize| {
        let mut summary = summary.clone();
        let time = summary.queued_timestamp.minus(Duration::from_secs(900 * age as u64));
        (summary.session_id, summary.queued_timestamp, summary.start_timestamp) =
            (SessionId::new_v4(), time, Some(time));
        summary.task.task_id = Some(summary.session_id);
        summary.request = Some(format!("Mend the parser for case {age}"));
        summary.task.title = summary.request.clone();
        summary.result.iter_mut().for_each(|result| result.end_timestamp = time);
        let record = root.record(&summary.profile, summary.session_id);
        fs::create_dir(record.path()).unwrap();
        agentd_host::tree::copy_into(&model.record, record.path()).unwrap();
        fs::remove_file(record.path().join("agentd/session.json.sig")).unwrap();
        chain.seal(summary, chain.sum(&record).unwrap()).unwrap();
    };
    // Most of the time is spent waiting for the disk.
    std::thread::scope(|scope| {
        for lane in 0..8 {
            scope.spawn(move || (1 + lane..records).step_by(8).for_each(seal));
        }
    });
    rig.sh("rm state/ledger.sqlite*").exits(0);
}
