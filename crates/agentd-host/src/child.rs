//! Child processes that never prompt, and never see the terminal's Ctrl-C.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use nix::libc;
use nix::sys::resource::Resource;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// Starts sooner than [`command`], because it needs no copy of this process. But it
/// keeps our terminal, and outlives us if we are killed.
pub fn quick_command(program: &Path) -> Command {
    let mut command = piped(program);
    command.process_group(0);
    command
}

fn piped(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env_remove("NOTIFY_SOCKET");
    command
}

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = piped(program);
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?)
        });
    }
    command
}

/// If it still runs when dropped, it is killed with all that it started.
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

    /// Does nothing where the limit is lower already.
    pub fn limit(&self, resource: Resource, most: u64) {
        if let Some(id) = self.0.id() {
            let limit = libc::rlimit64 { rlim_cur: most, rlim_max: most };
            // SAFETY: `limit` outlives the call, and the old limit is not asked for.
            unsafe { libc::prlimit64(id as i32, resource as _, &limit, std::ptr::null_mut()) };
        }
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
