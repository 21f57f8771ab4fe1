//! Prints each measure as a ratio to something timed in turn with it. `docs/performance.md`
//! explains them. Arguments choose parts by name.

mod gateway;
mod history;

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use agentd_testkit::{Image, Rig, Server, git_backend};

const PARTS: [(&str, fn()); 4] = [
    ("session", session),
    ("output", output),
    ("gateway", gateway::measure),
    ("history", history::measure),
];

fn main() {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("{}", agentd_testkit::podman(&["--version"]).text());
    for (name, part) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part();
        }
    }
}

fn time(command: &mut Command) -> Duration {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    assert!(status.success(), "{command:?}");
    start.elapsed()
}

fn bare(words: &[&str]) -> Duration {
    time(
        Command::new("podman")
            .args(["run", "--rm", "--network", "none", &Image::Busybox.name()])
            .args(words),
    )
}

fn r() -> Duration {
    bare(&["/bin/true"])
}

/// Times the two in turn, after one round of warming up, and prints the ratio of their medians.
/// The pause keeps what one leaves running in the background out of the other's time.
fn compare(
    what: &str,
    unit: &str,
    rounds: usize,
    pause: Duration,
    mut ours: impl FnMut() -> Duration,
    mut theirs: impl FnMut() -> Duration,
) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..=rounds {
        times[0].push(ours());
        std::thread::sleep(pause);
        times[1].push(theirs());
        std::thread::sleep(pause.min(SHORT));
    }
    let [ours, theirs] = times.map(|mut times| {
        times[1..].sort();
        times[1 + rounds / 2].as_secs_f64()
    });
    println!(
        "{what:<52} {:>5.2} {unit:<12} ({:.1} ms / {:.1} ms)",
        ours / theirs,
        ours * 1e3,
        theirs * 1e3
    );
}

const SHORT: Duration = Duration::from_millis(150);

/// A daemon whose profile has `credentials` credentials and a remote on loopback.
fn rig(credentials: usize, files: usize) -> (Rig, Server) {
    let mut rig = Rig::default();
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |length: usize| -> String {
        (0..length).map(|at| if at % 61 == 60 { '\n' } else { random.alphanumeric() }).collect()
    };
    for file in 0..files {
        let folder = rig.dir.join(format!("origin/{}", file / 50));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{file}.txt")), text(6000)).unwrap();
    }
    rig.sh("cd origin; git add .; git -c gc.auto=0 -c maintenance.auto=false commit -qm files; \
            git repack -adq --window=0")
        .exits(0);
    let server = Server::start(git_backend(rig.dir.clone()), None);
    let mut profile = format!("repo = \"http://127.0.0.1:{}/origin\"\n", server.port);
    for number in 0..credentials {
        fs::write(rig.dir.join(format!("key-{number}")), format!("sk-{}", text(48))).unwrap();
        profile += &format!(
            "[[profiles.credentials]]\nname = \"KEY_{number}\"\nfile = \"key-{number}\"\n"
        );
    }
    rig.profile("dev", Image::Busybox, &profile).start();
    (rig, server)
}

fn session() {
    for (files, rounds, pause) in [(20, 31, SHORT), (20_000, 5, Duration::from_secs(4))] {
        let (rig, _server) = rig(2, files);
        let run = || time(&mut rig.command(&["run", "dev", "--request", "echo more >> README"]));
        compare(&format!("whole session, {files} files"), "R", rounds, pause, run, r);
        assert_eq!(rig.session(&["show", "last"]).json["changes"]["files"], 1);
    }
}

fn output() {
    let (rig, _server) = rig(10, 1);
    let script = "yes 'a line of ordinary output, as a build or a test suite would print it' | \
                  head -c 1000000000";
    let run = || time(&mut rig.command(&["run", "dev", "--request", script]));
    let piped = || bare(&["/bin/sh", "-c", script]);
    compare("1 GB of output, ten credentials", "podman run", 3, SHORT, run, piped);
}
