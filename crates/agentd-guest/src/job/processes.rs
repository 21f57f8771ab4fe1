//! The job's processes: starting each step, reaping, and ending them all.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Instant;

use agentd_core::mask::Masker;
use agentd_core::output::Stream;
use agentd_core::report::{Exit, Halt, Report, Step};
use agentd_protocol::link::{GRACE, Job};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::command::session_command;
use super::git::GitNotes;
use super::output::Output;
use super::shells::{Shell, Shells};
use super::shortage::{Counts, OomScore};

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
    shells: Shells,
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
            shells: Shells::default(),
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
        if self.halt.is_some() || matches!(self.main, Main::Exited(_)) {
            return;
        }
        self.halt = Some(cause);
        self.alarm = Some(Instant::now() + GRACE);

        signal_all(signal);
        signal_all(Signal::SIGCONT);
        // An interactive shell ignores SIGTERM, and would use up the grace.
        self.shells.hang_up();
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

        if self.alarm.is_some_and(|alarm| alarm <= Instant::now()) {
            self.alarm = None;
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
        if any_left {
            return None;
        }
        if !self.git_notes.is_finished() {
            self.git_notes.finish(&self.job);
            return self.advance();
        }

        Some(Report::Finished {
            step: self.step(),
            exit: exit.clone(),
            halt: self.halt,
            shortage: self.counts_before_step.shortage_since(),
        })
    }

    /// Starts a shell on a new terminal, and returns the terminal's other end.
    pub fn open_terminal(&mut self, shell: &Shell, caller: UnixStream) -> io::Result<OwnedFd> {
        self.shells.start(shell, caller, &self.job, &self.oom_score)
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

            self.shells.report_exit(pid, status);
            if matches!(self.main, Main::Running(main) if main == pid) {
                self.main = Main::Exited(exit_of(status));
            }
        }
    }
}

fn exit_of(status: libc::c_int) -> Exit {
    if libc::WIFEXITED(status) {
        Exit::Code(libc::WEXITSTATUS(status) as u8)
    } else {
        Exit::Signal(libc::WTERMSIG(status) as u8)
    }
}

/// Every process in the container but init.
pub fn signal_all(signal: Signal) {
    let _ = kill(Pid::from_raw(-1), signal);
}

fn spawn(job: &Job, step: usize, [stdout, stderr]: &[Output; 2], oom_score: &OomScore) -> Main {
    let words = &job.steps[step].1;
    let start = || {
        let mut command = session_command(job, words);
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
