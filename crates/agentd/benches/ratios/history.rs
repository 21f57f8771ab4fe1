//! What a long history costs.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use agentd_audit::{AuditRoot, Chain, Record};
use agentd_core::names::SessionId;
use agentd_testkit::{Process, Rig, Session, Signal, until};

use crate::{SHORT, compare, r, rig, time};

pub fn measure() {
    const RECORDS: usize = 100_000;
    let (mut rig, _server) = rig(2, 20);
    let model = rig.run("echo more >> README; head -c 20000 /dev/urandom > .runa/notes");
    rig.end(Signal::SIGTERM);
    grow(&rig, &model, RECORDS);
    rig.start().end(Signal::SIGTERM);

    let start_up = || {
        let start = Instant::now();
        let mut daemon = Process::spawn(rig.command(&["daemon"]).stderr(Stdio::null()));
        until("the daemon", || rig.cli(&["show", "last"]).code == 0);
        let taken = start.elapsed();
        daemon.signal(Signal::SIGTERM);
        daemon.exit_code();
        taken
    };
    compare("100,000 records: start-up to the first answer", "R", 9, SHORT, start_up, r);
    rig.start();
    compare(
        "100,000 records: ps --all --since 1d",
        "R",
        9,
        SHORT,
        || time(&mut rig.command(&["ps", "--all", "--since", "1d"])),
        r,
    );
    let (young, _server) = crate::rig(2, 20);
    let run =
        |rig: &Rig| time(&mut rig.command(&["run", "dev", "--request", "echo more >> README"]));
    compare("100,000 records: whole session", "with none", 15, SHORT, || run(&rig), || run(&young));
    let sha256sum = || {
        time(
            Command::new("sh")
                .current_dir(&rig.dir)
                .args(["-c", "find audit -type f -exec sha256sum {} +"]),
        )
    };
    compare(
        "100,000 records: audit verify",
        "sha256sum",
        3,
        SHORT,
        || time(&mut rig.command(&["audit", "verify"])),
        sha256sum,
    );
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
        summary.result.iter_mut().for_each(|result| result.end_timestamp = time);
        let record = root.record(&summary.profile, summary.session_id);
        fs::create_dir(record.path()).unwrap();
        agentd_host::tree::copy_into(&model.record, record.path()).unwrap();
        fs::remove_file(record.path().join("agentd/session.json.sig")).unwrap();
        chain.seal(summary).unwrap();
    };
    // Most of the time is spent waiting for the disk.
    std::thread::scope(|scope| {
        for lane in 0..8 {
            scope.spawn(move || (1 + lane..records).step_by(8).for_each(seal));
        }
    });
    rig.sh("rm state/ledger.sqlite*").exits(0);
}
