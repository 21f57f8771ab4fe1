//! A daemon with default settings, credentials, and a remote on loopback.

use std::fmt::Write;
use std::fs;
use std::time::Duration;

use agentd_testkit::{Image, Rig, Server, git_backend};

use crate::timing::time;

pub const ONE_CHANGE: &str = "echo more >> README";

/// What the repository holds.
#[derive(Clone, Copy)]
pub struct Shape {
    pub files: usize,
    pub file_bytes: usize,
    /// After the first, each rewrites one file.
    pub commits: usize,
}

pub const SMALL: Shape = Shape { files: 20, file_bytes: 6000, commits: 1 };
/// 90 MB when packed.
pub const LARGE: Shape = Shape { files: 20_000, ..SMALL };

pub struct Fixture {
    pub rig: Rig,
    pub url: String,
    _remote: Server,
}

impl Fixture {
    pub fn new(shape: Shape) -> Self {
        Self::with(shape, 2, |_| {})
    }

    pub fn with(shape: Shape, credentials: usize, adjust: impl FnOnce(&mut Rig)) -> Self {
        let mut rig = Rig::default();
        let mut random = fastrand::Rng::with_seed(1);

        fs::write(rig.dir.join("history"), history(shape, &mut random)).unwrap();
        let import = "
            cd origin
            git fast-import --quiet --depth=0 < ../history
            rm ../history
            git repack -adq --window=0";
        rig.sh(import).exits(0);
        let remote = Server::start(git_backend(rig.dir.clone()), None);
        let url = format!("http://127.0.0.1:{}/origin", remote.port);

        let mut profile = format!("repo = \"{url}\"\n");
        for number in 0..credentials {
            let key = format!("sk-{}", text(48, &mut random));
            fs::write(rig.dir.join(format!("key-{number}")), key).unwrap();
            profile += &format!(
                "[[profiles.credentials]]\nname = \"KEY_{number}\"\nfile = \"key-{number}\"\n"
            );
        }
        rig.profile("dev", Image::Busybox, &profile);

        adjust(&mut rig);
        rig.start();
        Self { rig, url, _remote: remote }
    }

    pub fn time(&self, words: &[&str]) -> Duration {
        time(&mut self.rig.command(words))
    }

    pub fn run(&self, script: &str) -> Duration {
        self.time(&["run", "dev", "--request", script])
    }

    /// A whole session that changes one file.
    pub fn session(&self) -> Duration {
        let taken = self.run(ONE_CHANGE);
        assert_eq!(self.rig.session(&["show", "last"]).json["changes"]["files"], 1);
        taken
    }
}

fn text(length: usize, random: &mut fastrand::Rng) -> String {
    (0..length).map(|at| if at % 61 == 60 { '\n' } else { random.alphanumeric() }).collect()
}

/// As `git fast-import` reads it.
fn history(Shape { files, file_bytes, commits }: Shape, random: &mut fastrand::Rng) -> String {
    let mut stream = String::new();
    for commit in 0..commits {
        stream += "commit refs/heads/main\ncommitter test <test@agentd.invalid> 0 +0000\ndata 0\n";
        if commit == 0 {
            stream += "from refs/heads/main^0\n";
        }

        let chosen = random.usize(..files);
        let written = if commit == 0 { 0..files } else { chosen..chosen + 1 };
        for file in written {
            let folder = file / 50;
            let content = text(file_bytes, random);
            writeln!(stream, "M 644 inline {folder}/{file}.txt\ndata {file_bytes}\n{content}")
                .unwrap();
        }
    }
    stream
}
