//! Repositories of other shapes, and a cache that is behind, cold or contended.

use std::process::Command;
use std::time::Duration;

use crate::stand::{LARGE, ONE_CHANGE, SMALL, Shape, Stand};
use crate::timing::{at_once, compare, r, settle, time};

const LONG: Shape = Shape { files: 500, file_bytes: 1000, commits: 50_000 };

pub fn measure() {
    let long = Stand::new(LONG);
    compare("50,000 commits", "R", 9, || long.session(), r);
    compare("50,000 commits, cold cache", "plain clone", 3, || cold(&long), || clone(&long, 0));
    let short = Stand::new(Shape { commits: 5000, ..LONG });
    compare("50,000 commits, cold cache", "with 5,000", 3, || cold(&long), || cold(&short));
    drop((long, short));

    let large = Stand::new(LARGE);
    compare("20,000 files, remote moved by a commit", "R", 9, || moved(&large), r);
    compare("20,000 files, cold cache", "plain clone", 5, || cold(&large), || clone(&large, 0));
    let sessions = || at_once(4, |_| large.run(ONE_CHANGE));
    let clones = || at_once(4, |number| clone(&large, number));
    compare("20,000 files, 4 sessions at once", "4 plain clones", 3, sessions, clones);
    drop(large);

    let small = Stand::new(SMALL);
    compare("20 files, remote moved by a commit", "R", 15, || moved(&small), r);
    let [usual, huge] =
        [20_000, 200_000].map(|files| Stand::new(Shape { files, file_bytes: 200, commits: 1 }));
    compare("200,000 files", "with 20,000", 3, || huge.session(), || usual.session());
}

fn cold(stand: &Stand) -> Duration {
    stand.rig.sh("rm -rf state/cache/* clone-*").exits(0);
    settle();
    stand.session()
}

fn clone(stand: &Stand, number: usize) -> Duration {
    let folder = format!("clone-{number}-{}", fastrand::u32(..));
    time(Command::new("git").current_dir(&stand.rig.dir).args(["clone", &stand.url, &folder]))
}

fn moved(stand: &Stand) -> Duration {
    let commit = "commit refs/heads/main\ncommitter test <test@agentd.invalid> 0 +0000\ndata 0\n\
                  from refs/heads/main^0\nM 644 inline 0/0.txt\ndata <<END";
    let news = fastrand::u64(..);
    stand
        .rig
        .sh(&format!("echo '{commit}\n{news}\nEND' | git -C origin fast-import --quiet"))
        .exits(0);
    stand.session()
}
