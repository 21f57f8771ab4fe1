//! Real daemons, images and git servers for the tests and the benchmark. A missing part is a panic.

mod agents;
mod browser;
mod http;
mod images;
mod models;
mod rig;
mod server;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use agents::{MODEL_KEY, installed, rig_for_example};
pub use browser::{Browser, ENTER, TAB};
pub use http::{Reply, http};
pub use images::Image;
pub use models::{CALL_USAGE, Turn, model, scripted_model};
pub use nix::sys::signal::Signal;
pub use rig::{Process, Rig, Session};
pub use server::{Authority, Server, connect_proxy, git_backend, require_basic};

const PATIENCE: Duration = Duration::from_secs(90);

/// The checkout, or the copy of it that an unprivileged test user can read.
pub fn project() -> PathBuf {
    std::env::var_os("AGENTD_TEST_PROJECT")
        .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), PathBuf::from)
}

/// The agentd that was built with the tests.
pub fn executable() -> PathBuf {
    // Tests and benchmarks are built into the folder below the executable's.
    std::env::current_exe().unwrap().parent().unwrap().with_file_name("agentd")
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output =
            command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    /// Stdout without the last line end, of a command that succeeded.
    #[track_caller]
    pub fn text(self) -> String {
        self.exits(0).stdout.trim_end().to_owned()
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Asserts that either stream has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }
}

/// Runs a shell script on the host, with a git identity.
pub fn sh(folder: &Path, script: &str) -> Ran {
    let mut command = Command::new("sh");
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "test")
            .env(format!("GIT_{role}_EMAIL"), "test@agentd.invalid");
    }
    Ran::of(command.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(folder).args(["-ec", script]))
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn podman(words: &[&str]) -> Ran {
    Ran::of(Command::new("podman").current_dir("/").args(words))
}

/// A field of the process's `/proc/PID/status`, such as `VmRSS`.
pub fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Polls until `probe` has a value.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, what, probe)
}

#[track_caller]
pub fn within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < limit, "gave up waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(300)),
        );
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
