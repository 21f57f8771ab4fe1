//! The job's processes: starting each step, reaping, and ending them all.

use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Instant;

use agentd_core::container;
use agentd_core::mask::Masker;
use agentd_core::output::Stream;
use agentd_core::report::{Exit, Halt, Report, Step};
use agentd_protocol::link::{GRACE, Job};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{OpenptyResult, Winsize, openpty};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

use crate::git::GitNotes;
use crate::handover::Shell;
use crate::output::Output;
use crate::shortage::{Counts, OomScore};

pub struct Processes {
    job: Job,
    pub outputs: [Output; 2],
    /// The index of the step that runs, or ran last.
    step: usize,
    main: Main,
    counts_before_step: Counts,
    oom_score: Rc<OomScore>,
    git_notes: GitNotes,
    halt: Option<Halt>,
    /// The deadline, and after a halt the end of the grace.
    alarm: Option<Instant>,
    /// The operator's shells, each with whoever waits for its exit code.
    shells: Vec<(Pid, UnixStream)>,
}

enum Main {
    Running(libc::pid_t),
    Exited(Exit),
}

impl Processes {
    pub fn start(job: Job, oom_score: Rc<OomScore>) -> io::Result<Self> {
        let masker = Masker::new(&job.credentials);
        let outputs =
            [Output::new(Stream::Stdout, &masker)?, Output::new(Stream::Stderr, &masker)?];
        let alarm = Some(Instant::now() + job.timeout);
        let counts_before_step = Counts::now();
        let main = spawn(&job, 0, &outputs, &oom_score);
        Ok(Self {
            job,
            outputs,
            step: 0,
            main,
            counts_before_step,
            git_notes: GitNotes::new(Rc::clone(&oom_score)),
            oom_score,
            halt: None,
            alarm,
            shells: Vec::new(),
        })
    }

    pub fn step(&self) -> Step {
        self.job.steps[self.step].0
    }

    pub fn alarm(&self) -> Option<Instant> {
        self.alarm.into_iter().chain(self.git_notes.due()).min()
    }

    /// Asks every process to end. The first cause stands, and a finished job has none.
    pub fn halt(&mut self, cause: Halt, signal: Signal) {
        if self.halt.is_none() && matches!(self.main, Main::Running(_)) {
            self.halt = Some(cause);
            self.alarm = Some(Instant::now() + GRACE);
            signal_all(signal);
            signal_all(Signal::SIGCONT);
            // An interactive shell ignores SIGTERM, and would use up the grace.
            for (shell, _) in &self.shells {
                let _ = kill(*shell, Signal::SIGHUP);
            }
        }
    }

    /// Does whatever is due. Returns the report once no process is left.
    pub fn advance(&mut self) -> Option<Report> {
        let any_left = self.reap();
        let has_next = self.halt.is_none() && self.step + 1 < self.job.steps.len();
        if has_next && matches!(self.main, Main::Exited(Exit::Code(0))) {
            self.step += 1;
            self.counts_before_step = Counts::now();
            self.main = spawn(&self.job, self.step, &self.outputs, &self.oom_score);
            return self.advance();
        }
        if self.alarm.take_if(|alarm| *alarm <= Instant::now()).is_some() {
            match self.halt {
                None => self.halt(Halt::Deadline(self.job.timeout), Signal::SIGTERM),
                Some(_) => signal_all(Signal::SIGKILL),
            }
        }
        self.git_notes.refresh_if_due(&self.job);

        let Main::Exited(exit) = &self.main else { return None };
        // After a halt, the others get their grace even if the main process was quick.
        if self.halt.is_none() || !any_left || self.git_notes.is_finished() {
            signal_all(Signal::SIGKILL);
        }
        if !any_left && !self.git_notes.is_finished() {
            self.git_notes.finish(&self.job);
            return self.advance();
        }
        (!any_left).then(|| Report::Finished {
            step: self.step(),
            exit: exit.clone(),
            halt: self.halt,
            shortage: self.counts_before_step.shortage_since(),
        })
    }

    /// Starts a shell on a new terminal, and returns the terminal's other end.
    pub fn open_terminal(&mut self, shell: &Shell, caller: UnixStream) -> io::Result<OwnedFd> {
        let usual = ["/bin/bash", "/bin/sh"].into_iter().find(|path| Path::new(path).exists());
        let words = if shell.command.is_empty() {
            usual.map(|path| vec![path.to_owned()])
        } else {
            Some(shell.command.clone())
        };
        let words =
            words.ok_or(io::Error::other("the image has no shell; name a program after --"))?;
        let size =
            Winsize { ws_row: shell.rows, ws_col: shell.columns, ws_xpixel: 0, ws_ypixel: 0 };
        let OpenptyResult { master, slave } = openpty(&size, None)?;
        for end in [&master, &slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        let mut command = command(&self.job, &words);
        command
            .env("TERM", &shell.term)
            .stdin(slave.try_clone()?)
            .stdout(slave.try_clone()?)
            .stderr(slave);
        // SAFETY: the closure makes one system call, which takes no pointer.
        unsafe {
            command.pre_exec(|| Ok(Errno::result(libc::ioctl(0, libc::TIOCSCTTY, 0)).map(drop)?))
        };
        let child = self
            .oom_score
            .spawn(&mut command)
            .map_err(|error| io::Error::other(format!("{}: {error}", words[0])))?;
        self.shells.push((Pid::from_raw(child.id() as libc::pid_t), caller));
        Ok(master)
    }

    /// Says whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: `status` is a valid place to write. nix's wrapper cannot report a death by
            // a real-time signal.
            let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) };
            if pid <= 0 {
                return pid == 0;
            }
            for (_, mut caller) in self.shells.extract_if(.., |(shell, _)| shell.as_raw() == pid) {
                let code = if libc::WIFEXITED(status) {
                    libc::WEXITSTATUS(status)
                } else {
                    128 + libc::WTERMSIG(status)
                };
                let _ = caller.write_all(&[code as u8]);
            }
            if matches!(self.main, Main::Running(main) if main == pid) {
                self.main = Main::Exited(match libc::WIFEXITED(status) {
                    true => Exit::Code(libc::WEXITSTATUS(status) as u8),
                    false => Exit::Signal(libc::WTERMSIG(status) as u8),
                });
            }
        }
    }
}

/// Every process in the container but init.
pub fn signal_all(signal: Signal) {
    let _ = kill(Pid::from_raw(-1), signal);
}

pub fn command(job: &Job, words: &[String]) -> Command {
    let credentials =
        job.credentials.iter().map(|secret| (secret.name.as_str(), secret.value.expose()));
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(container::repo(&job.user.name));
    command.env_clear().envs(&job.env).envs(credentials);
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
    command
}

fn spawn(job: &Job, step: usize, [stdout, stderr]: &[Output; 2], oom_score: &OomScore) -> Main {
    let words = &job.steps[step].1;
    let start = || {
        let mut command = command(job, words);
        command
            .stdin(Stdio::null())
            .stdout(stdout.writer.try_clone()?)
            .stderr(stderr.writer.try_clone()?);
        oom_score.spawn(&mut command)
    };
    match start() {
        Ok(child) => Main::Running(child.id() as libc::pid_t),
        Err(error) if error.kind() == ErrorKind::NotFound => Main::Exited(Exit::NotStarted {
            code: 127,
            cause: format!(
                "{} (or the interpreter that it names) is not in the image or the clone",
                words[0]
            ),
        }),
        Err(error) => {
            Main::Exited(Exit::NotStarted { code: 126, cause: format!("{}: {error}", words[0]) })
        }
    }
}
