//! Timing two things in turn, and printing their ratio.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use agentd_testkit::Image;

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn time(command: &mut Command) -> Duration {
    let command = command.stdout(Stdio::null()).stderr(Stdio::null());
    timed(|| assert!(command.status().unwrap().success(), "{command:?}"))
}

/// Until the last of `count` has ended.
pub fn at_once(count: usize, work: impl Fn(usize) -> Duration + Sync) -> Duration {
    let work = &work;
    timed(|| {
        std::thread::scope(|scope| (0..count).for_each(|n| drop(scope.spawn(move || work(n)))))
    })
}

pub fn podman_run(options: &[&str], words: &[&str]) -> Duration {
    let mut podman = Command::new("podman");
    podman.args(["run", "--rm", "--network", "none"]).args(options);
    time(podman.arg(Image::Busybox.name()).args(words))
}

pub fn r() -> Duration {
    podman_run(&[], &["/bin/true"])
}

/// Keeps what one side leaves running in the background out of the other's time.
pub fn settle() {
    let busy_ticks = || {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let ticks = stat.split_whitespace().skip(1).take(7).map(|n| n.parse::<u64>().unwrap());
        // The fourth is idle time. Waiting for the disk counts as busy.
        ticks.enumerate().filter(|(index, _)| *index != 3).map(|(_, ticks)| ticks).sum::<u64>()
    };
    for _ in 0..600 {
        let before = busy_ticks();
        std::thread::sleep(Duration::from_millis(100));
        if busy_ticks() - before <= 2 {
            return;
        }
    }
    panic!("the machine has been busy for a minute; run the benchmark on a quiet one");
}

/// Times the two in turn, after one round of warming up, and prints the ratio of their medians.
pub fn compare(
    what: &str,
    unit: &str,
    rounds: usize,
    mut ours: impl FnMut() -> Duration,
    mut theirs: impl FnMut() -> Duration,
) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..=rounds {
        settle();
        times[0].push(ours());
        settle();
        times[1].push(theirs());
    }
    let [ours, theirs] = times.map(|mut times| {
        times[1..].sort();
        times[1 + rounds / 2].as_secs_f64()
    });
    report(what, ours / theirs, unit, &format!("{:.1} ms / {:.1} ms", ours * 1e3, theirs * 1e3));
}

pub fn report(what: &str, figure: f64, unit: &str, details: &str) {
    println!("  {what:<56} {figure:>6.2} {unit:<16} {details}");
}
