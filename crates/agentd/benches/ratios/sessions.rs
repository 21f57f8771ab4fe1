//! The headline ratios, for this build and for the baseline if there is one.

use std::io::Read;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use agentd_testkit::{Process, Rig, executable};

use crate::fixture::{Fixture, LARGE, ONE_CHANGE, SMALL, Shape};
use crate::timing::{at_once, bare_run, compare, medians, ratio_details, report};

const BURST: usize = 30;

pub fn measure() {
    let small = Builds::start(SMALL, |rig| {
        rig.daemon_keys.insert("max_sessions", BURST.into());
    });
    small.compare("agentd run to the agent's first instruction", "R", 101, first_byte, bare_run);
    small.compare("whole session, 20 files", "R", 101, Fixture::session, bare_run);

    let large = Builds::start(LARGE, |_| {});
    large.compare("whole session, 20,000 files", "R", 9, Fixture::session, bare_run);

    let unit = "30 R at once";
    let bare_burst = || at_once(BURST, |_| bare_run());
    small.compare("30 sessions at once", unit, 5, burst, bare_burst);
    small.compare("the same, with no spare checkouts", unit, 5, burst_without_spares, bare_burst);
}

/// The same fixture for each executable that is measured.
struct Builds {
    current: Fixture,
    baseline: Option<Fixture>,
}

impl Builds {
    fn start(shape: Shape, adjust: impl Fn(&mut Rig)) -> Self {
        let start = |executable: PathBuf| {
            Fixture::with(shape, 2, |rig| {
                rig.executable = executable;
                adjust(rig);
            })
        };
        let baseline = std::env::var_os("AGENTD_BENCH_BASELINE").map(PathBuf::from);

        Self { current: start(executable()), baseline: baseline.map(start) }
    }

    /// Prints each build's ratio to `reference`, from the same rounds.
    fn compare(
        &self,
        what: &str,
        unit: &str,
        rounds: usize,
        measured: impl Fn(&Fixture) -> Duration,
        mut reference: impl FnMut() -> Duration,
    ) {
        let mut current = || measured(&self.current);
        let Some(baseline) = &self.baseline else {
            return compare(what, unit, rounds, current, reference);
        };
        let mut baseline = || measured(baseline);

        let [current, baseline, reference] =
            medians(rounds, [&mut current, &mut baseline, &mut reference]);

        let details = format!(
            "{:<24} baseline {:.2} ({:.1} ms)",
            ratio_details(current, reference),
            baseline.div_duration_f64(reference),
            baseline.as_secs_f64() * 1e3,
        );
        report(what, current.div_duration_f64(reference), unit, &details);
    }
}

/// Until the client has passed on what the first instruction printed.
fn first_byte(fixture: &Fixture) -> Duration {
    let script = format!("echo; {ONE_CHANGE}");
    let mut command = fixture.rig.command(&["run", "dev", "--request", &script]);
    command.stdout(Stdio::piped()).stderr(Stdio::null());

    let start = Instant::now();
    let mut client = Process::spawn(&mut command);
    client.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let taken = start.elapsed();

    assert_eq!(client.exit_code(), 0);
    taken
}

fn burst(fixture: &Fixture) -> Duration {
    at_once(BURST, |_| fixture.run(ONE_CHANGE))
}

fn burst_without_spares(fixture: &Fixture) -> Duration {
    fixture.rig.sh("mv state/cache/*/spares-* $(mktemp -d -p .)").exits(0);
    burst(fixture)
}
