//! What the daemon and init hold, and what an idle daemon does.

use std::fs;
use std::time::Duration;

use agentd_testkit::{Session, megabytes, podman};

use crate::fixture::{Fixture, SMALL};
use crate::timing::{bare_run, compare, report, settle};

const SESSIONS: usize = 50;
const IDLE: Duration = Duration::from_secs(30);

pub fn measure() {
    let fixture = Fixture::with(SMALL, 2, |rig| {
        rig.daemon_keys.insert("max_sessions", SESSIONS.into());
    });
    let rig = &fixture.rig;
    let daemon = rig.pid();

    for _ in 0..20 {
        fixture.session();
    }
    compare("agentd ps", "R", 15, || fixture.time(&["ps"]), bare_run);

    let own = report_at_rest("idle daemon, after 20 sessions", daemon);
    report_wake_ups("idle daemon", daemon);

    let running: Vec<_> = (0..SESSIONS).map(|_| rig.paused("dev", "echo started; pause")).collect();
    let added = (megabytes(daemon, "RssAnon") - own) / SESSIONS as f64;
    report("each running session adds to the daemon", added, "MB", "with 50 running");
    report("init", megabytes(init_of(&running[0]), "RssAnon"), "MB private", "");
    for session in &running {
        rig.release(session);
    }
    for session in &running {
        rig.wait(&session.id).ended("success");
    }

    let loud = rig.paused("dev", "pause; yes 'a line of output' | head -c 1000000000; sleep 1");
    let init = init_of(&loud);
    rig.release(&loud);
    let look = |_| {
        std::thread::sleep(Duration::from_millis(5));
        megabytes(init, "RssAnon")
    };
    let most = (0..150).map(look).fold(0.0, f64::max);
    report("init, while output pours", most, "MB private", "the most of 150 looks");
    rig.wait(&loud.id).ended("success");
    settle();
}

/// Returns the megabytes that are the daemon's own.
pub fn report_at_rest(what: &str, daemon: u32) -> f64 {
    // The daemon gives memory back once it has been at rest for a while.
    std::thread::sleep(Duration::from_secs(15));
    let own = megabytes(daemon, "RssAnon");
    let details = format!("{own:.1} MB are its own; the rest is its executable and libraries");
    report(what, megabytes(daemon, "VmRSS"), "MB resident", &details);
    own
}

pub fn report_wake_ups(what: &str, daemon: u32) {
    let before = wake_ups(daemon);
    std::thread::sleep(IDLE);
    report(what, (wake_ups(daemon) - before) as f64, "wake-ups", "in 30 s");
}

fn init_of(session: &Session) -> u32 {
    let container = format!("agentd-{}", session.id);
    podman(&["inspect", "--format", "{{.State.Pid}}", &container]).text().parse().unwrap()
}

fn wake_ups(pid: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let of_thread = |thread: std::io::Result<fs::DirEntry>| {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        line.unwrap().trim().parse::<u64>().unwrap()
    };
    threads.map(of_thread).sum()
}
