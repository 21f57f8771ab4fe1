//! Much output, many files in `runa/`, and many schedules.

use agentd_testkit::{Image, Signal};

use crate::fixture::{Fixture, SMALL};
use crate::memory::report_at_rest;
use crate::timing::{bare_run, compare, podman_run, timed};

pub fn measure() {
    output();
    runa();
    schedules();
}

fn output() {
    let fixture = Fixture::with(SMALL, 10, |_| {});
    let line = "a line of ordinary output, as a build or a test suite would print it";
    let print = |bytes: u32| format!("yes '{line}' | head -c {bytes}");
    let gigabyte = print(1_000_000_000);
    let tenth = print(100_000_000);
    let piped = || podman_run(&[], &["/bin/sh", "-c", &gigabyte]);
    compare("1 GB of output, ten credentials", "podman run", 3, || fixture.run(&gigabyte), piped);
    compare("the same", "100 MB", 3, || fixture.run(&gigabyte), || fixture.run(&tenth));
}

fn runa() {
    let fixture = Fixture::new(SMALL);
    let write = |files: u32| {
        fixture.run(&format!("cd .runa; for n in $(seq {files}); do echo note $n > $n; done"))
    };
    compare("100,000 files in runa/", "10,000 files", 3, || write(100_000), || write(10_000));
}

fn schedules() {
    let [mut usual, mut many] = [100, 1000].map(|profiles| {
        Fixture::with(SMALL, 2, |rig| {
            for number in 0..profiles {
                // On the 29th of February, so that none fires during the measurement.
                let schedule = format!("schedule = \"{} {} 29 2 *\"", number % 60, number % 24);
                rig.profile(&format!("p{number}"), Image::Busybox, &schedule);
            }
        })
    });
    for command in ["check", "schedule", "reload"] {
        let what = format!("1,000 schedules: {command}");
        compare(&what, "with 100", 9, || many.time(&[command]), || usual.time(&[command]));
    }
    compare("1,000 schedules: whole session", "R", 15, || many.session(), bare_run);
    report_at_rest("1,000 schedules: the idle daemon", many.rig.pid());
    let restart = |fixture: &mut Fixture| {
        fixture.rig.end(Signal::SIGTERM);
        timed(|| drop(fixture.rig.start().cli(&["ps"]).exits(0)))
    };
    compare(
        "1,000 schedules: start-up",
        "with 100",
        5,
        || restart(&mut many),
        || restart(&mut usual),
    );
}
