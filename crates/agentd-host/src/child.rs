//! Child processes that never prompt, never see the terminal's Ctrl-C, and never outlive us.

use std::ffi::OsStr;
use std::io;
use std::process::{ExitStatus, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env_remove("NOTIFY_SOCKET");
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?)
        });
    }
    command
}

/// A child of [`command`]. If it still runs when dropped, it is killed with all that it started.
pub struct Child(tokio::process::Child);

impl Child {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(Self)
    }

    pub fn stdin(&mut self) -> ChildStdin {
        self.0.stdin.take().expect("stdin is piped, and taken once")
    }

    pub fn stdout(&mut self) -> ChildStdout {
        self.0.stdout.take().expect("stdout is piped, and taken once")
    }

    pub fn stderr(&mut self) -> ChildStderr {
        self.0.stderr.take().expect("stderr is piped, and taken once")
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    pub fn signal(&self, signal: Signal) {
        // There is an id only until the child is reaped, so it cannot be someone else's.
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id as i32), signal);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}
