//! Repositories of other shapes, and a cache that is behind, cold or contended.

use std::process::Command;
use std::time::Duration;

use crate::fixture::{Fixture, LARGE, ONE_CHANGE, SMALL, Shape};
use crate::timing::{at_once, bare_run, compare, settle, time};

const LONG: Shape = Shape { files: 500, file_bytes: 1000, commits: 50_000 };

pub fn measure() {
    let long = Fixture::new(LONG);
    compare("50,000 commits", "R", 9, || long.session(), bare_run);
    compare("50,000 commits, cold cache", "plain clone", 3, || cold(&long), || clone(&long, 0));
    let short = Fixture::new(Shape { commits: 5000, ..LONG });
    compare("50,000 commits, cold cache", "with 5,000", 3, || cold(&long), || cold(&short));
    drop((long, short));

    let large = Fixture::new(LARGE);
    compare("20,000 files, remote moved by a commit", "R", 9, || moved(&large), bare_run);
    compare("20,000 files, cold cache", "plain clone", 5, || cold(&large), || clone(&large, 0));
    let sessions = || at_once(4, |_| large.run(ONE_CHANGE));
    let clones = || at_once(4, |number| clone(&large, number));
    compare("20,000 files, 4 sessions at once", "4 plain clones", 3, sessions, clones);
    drop(large);

    let small = Fixture::new(SMALL);
    compare("20 files, remote moved by a commit", "R", 15, || moved(&small), bare_run);
    let [usual, huge] =
        [20_000, 200_000].map(|files| Fixture::new(Shape { files, file_bytes: 200, commits: 1 }));
    compare("200,000 files", "with 20,000", 3, || huge.session(), || usual.session());
}

fn cold(fixture: &Fixture) -> Duration {
    fixture.rig.sh("rm -rf state/cache/* clone-*").exits(0);
    settle();
    fixture.session()
}

fn clone(fixture: &Fixture, number: usize) -> Duration {
    let folder = format!("clone-{number}-{}", fastrand::u32(..));
    time(Command::new("git").current_dir(&fixture.rig.dir).args(["clone", &fixture.url, &folder]))
}

fn moved(fixture: &Fixture) -> Duration {
    let commit = "commit refs/heads/main\ncommitter test <test@agentd.invalid> 0 +0000\ndata 0\n\
                  from refs/heads/main^0\nM 644 inline 0/0.txt\ndata <<END";
    let news = fastrand::u64(..);
    fixture
        .rig
        .sh(&format!("echo '{commit}\n{news}\nEND' | git -C origin fast-import --quiet"))
        .exits(0);
    fixture.session()
}
