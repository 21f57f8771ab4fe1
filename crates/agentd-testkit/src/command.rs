//! Running a command to its end, and checking what it did.

use std::path::Path;
use std::process::Command;

/// What a command that has ended printed, and its exit code.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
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
pub fn sh(folder: &Path, script: &str) -> Output {
    let mut command = Command::new("sh");
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "test")
            .env(format!("GIT_{role}_EMAIL"), "test@agentd.invalid");
    }
    Output::of(
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(folder).args(["-ec", script]),
    )
}

pub fn podman(words: &[&str]) -> Output {
    Output::of(Command::new("podman").current_dir("/").args(words))
}
