//! The four headline ratios.

use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use agentd_testkit::Process;

use crate::stand::{LARGE, ONE_CHANGE, SMALL, Stand};
use crate::timing::{at_once, compare, r, timed};

pub fn measure() {
    let small =
        Stand::with(SMALL, 2, |rig| drop(rig.daemon_keys.insert("max_sessions", 30.into())));
    compare("agentd run to the agent's first instruction", "R", 101, || first_byte(&small), r);
    compare("whole session, 20 files", "R", 101, || small.session(), r);
    let large = Stand::new(LARGE);
    compare("whole session, 20,000 files", "R", 9, || large.session(), r);
    let bare = || at_once(30, |_| r());
    let sessions = || at_once(30, |_| small.run(ONE_CHANGE));
    compare("30 sessions at once", "30 R at once", 5, sessions, bare);
    let unprepared = || {
        small.rig.sh("mv state/cache/*/spares-* $(mktemp -d -p .)").exits(0);
        sessions()
    };
    compare("the same, with no spare checkouts", "30 R at once", 5, unprepared, bare);
}

/// Until the client has passed on what the first instruction printed.
fn first_byte(stand: &Stand) -> Duration {
    let script = format!("echo; {ONE_CHANGE}");
    let (mut command, mut client) =
        (stand.rig.command(&["run", "dev", "--request", &script]), None);
    let taken = timed(|| {
        let client =
            client.insert(Process::spawn(command.stdout(Stdio::piped()).stderr(Stdio::null())));
        client.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    });
    assert_eq!(client.unwrap().exit_code(), 0);
    taken
}
