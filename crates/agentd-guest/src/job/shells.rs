//! The operator's shells.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;

use agentd_protocol::link::Job;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{OpenptyResult, Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::command::session_command;
use super::shortage::OomScore;

const USUAL_SHELLS: [&str; 2] = ["/bin/bash", "/bin/sh"];

#[derive(Serialize, Deserialize)]
pub struct Shell {
    /// If it is empty, the image's shell.
    pub command: Vec<String>,
    pub term: String,
    pub rows: u16,
    pub columns: u16,
}

impl Shell {
    fn words(&self) -> io::Result<Vec<String>> {
        if !self.command.is_empty() {
            return Ok(self.command.clone());
        }

        match USUAL_SHELLS.into_iter().find(|path| Path::new(path).exists()) {
            Some(path) => Ok(vec![path.to_owned()]),
            None => Err(io::Error::other("the image has no shell; name a program after --")),
        }
    }
}

/// Those that run, each with whoever waits for its exit code.
#[derive(Default)]
pub struct Shells(Vec<(Pid, UnixStream)>);

impl Shells {
    /// Starts a shell on a new terminal, and returns the terminal's other end.
    pub fn start(
        &mut self,
        shell: &Shell,
        caller: UnixStream,
        job: &Job,
        oom_score: &OomScore,
    ) -> io::Result<OwnedFd> {
        let words = shell.words()?;

        let size =
            Winsize { ws_row: shell.rows, ws_col: shell.columns, ws_xpixel: 0, ws_ypixel: 0 };
        let OpenptyResult { master, slave } = openpty(&size, None)?;
        for end in [&master, &slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }

        let mut command = session_command(job, &words);
        command
            .env("TERM", &shell.term)
            .stdin(slave.try_clone()?)
            .stdout(slave.try_clone()?)
            .stderr(slave);
        // SAFETY: the closure makes one system call, which takes no pointer.
        unsafe {
            command.pre_exec(|| Ok(Errno::result(libc::ioctl(0, libc::TIOCSCTTY, 0)).map(drop)?))
        };

        let child = oom_score
            .spawn(&mut command)
            .map_err(|error| io::Error::other(format!("{}: {error}", words[0])))?;
        self.0.push((Pid::from_raw(child.id() as libc::pid_t), caller));
        Ok(master)
    }

    pub fn hang_up(&self) {
        for (shell, _) in &self.0 {
            let _ = kill(*shell, Signal::SIGHUP);
        }
    }

    /// If `pid` was a shell, its caller gets the exit code of the wait `status`.
    pub fn report_exit(&mut self, pid: libc::pid_t, status: libc::c_int) {
        for (_, mut caller) in self.0.extract_if(.., |(shell, _)| shell.as_raw() == pid) {
            let code = if libc::WIFEXITED(status) {
                libc::WEXITSTATUS(status)
            } else {
                128 + libc::WTERMSIG(status)
            };
            let _ = caller.write_all(&[code as u8]);
        }
    }
}
