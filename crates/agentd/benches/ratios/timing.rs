//! Timing things in turn, and printing their ratio.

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
        std::thread::scope(|scope| {
            for number in 0..count {
                scope.spawn(move || work(number));
            }
        })
    })
}

pub fn podman_run(options: &[&str], words: &[&str]) -> Duration {
    let mut podman = Command::new("podman");
    podman.args(["run", "--rm", "--network", "none"]).args(options);
    time(podman.arg(Image::Busybox.name()).args(words))
}

/// **R**, the unit of most ratios: a container that does nothing.
pub fn bare_run() -> Duration {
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

/// Times the two in turn, and prints the ratio of their medians.
pub fn compare(
    what: &str,
    unit: &str,
    rounds: usize,
    mut measured: impl FnMut() -> Duration,
    mut reference: impl FnMut() -> Duration,
) {
    let [measured, reference] = medians(rounds, [&mut measured, &mut reference]);
    report(what, measured.div_duration_f64(reference), unit, &ratio_details(measured, reference));
}

/// Times each side once a round, after one round of warming up. The last side is the reference, and
/// ends every round. The others take turns to go first, so that none always follows it.
pub fn medians<const SIDES: usize>(
    rounds: usize,
    sides: [&mut dyn FnMut() -> Duration; SIDES],
) -> [Duration; SIDES] {
    let mut times = [const { Vec::new() }; SIDES];
    let mut order: Vec<usize> = (0..SIDES).collect();

    for round in 0..=rounds {
        for &side in &order {
            settle();
            let taken = sides[side]();
            if round > 0 {
                times[side].push(taken);
            }
        }
        order[..SIDES - 1].rotate_left(1);
    }

    times.map(|mut times| {
        times.sort();
        times[rounds / 2]
    })
}

pub fn ratio_details(measured: Duration, reference: Duration) -> String {
    format!("{:.1} ms / {:.1} ms", measured.as_secs_f64() * 1e3, reference.as_secs_f64() * 1e3)
}

pub fn report(what: &str, figure: f64, unit: &str, details: &str) {
    println!("  {what:<56} {figure:>6.2} {unit:<16} {details}");
}
