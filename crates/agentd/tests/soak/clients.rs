//! Clients that detach, vanish or stop reading.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use agentd_testkit::{Output, Process, Rig, eventually};

/// A run that the daemon has acknowledged.
pub struct Run {
    pub id: String,
    pub lines: usize,
    pub code: u8,
}

/// Tries until the daemon takes the run. `stuck` gets the clients that never read.
pub fn submit(rig: &Mutex<Rig>, random: &mut fastrand::Rng, stuck: &mut Vec<Process>) -> Run {
    let kind = random.u8(..50);
    let stops_reading = kind == 0;
    let detaches = kind > 10;

    let code = random.choice([0, 0, 5, 9]).unwrap();
    // More than a pipe holds, for a client that does not read.
    let lines = if stops_reading { 60_000 } else { random.usize(..1000) };
    let script = format!(
        "echo >> /shared/$AGENTD_SESSION_ID
        seq {lines}
        until [ -e /shared/go ]; do sleep 2; done
        echo $KEY
        echo $KEY 2>/dev/null > .runa/key || true
        echo $AGENTD_SESSION_ID $KEY > work
        exit {code}"
    );

    let id = eventually("the daemon to take a run", || {
        let (mut command, socket) = {
            let rig = rig.lock().unwrap();
            (rig.command(&["run", "dev", "--request", &script]), rig.socket())
        };
        if detaches {
            let output = Output::of(command.arg("--detach"));
            return (output.code == 0).then(|| output.text());
        }

        // Half a request, and then a client that vanishes or stops reading.
        let _ = UnixStream::connect(socket).and_then(|mut half| half.write_all(b"POST /v1/sess"));
        let mut client = Process::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
        let mut news =
            BufReader::new(client.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let id = news.find_map(|line| Some(line.strip_prefix("agentd: session ")?.to_owned()))?;
        std::thread::sleep(Duration::from_millis(random.u64(..20)));
        if stops_reading {
            stuck.push(client);
        }
        Some(id)
    });
    Run { id, lines, code }
}
