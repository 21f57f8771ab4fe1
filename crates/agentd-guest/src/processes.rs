//! The job's processes: starting each step, reaping, and ending them all.

use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use agentd_core::container;
use agentd_core::frame::Stream;
use agentd_core::link::{Exit, GRACE, Halt, Job, Report, Step};
use agentd_core::mask::Masker;
use nix::libc;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

use crate::output::Output;

pub struct Processes {
    job: Job,
    pub outputs: [Output; 2],
    /// The index of the step that runs, or ran last.
    step: usize,
    main: Main,
    halt: Option<Halt>,
    /// The deadline, and after a halt the end of the grace.
    alarm: Option<Instant>,
}

enum Main {
    Running(libc::pid_t),
    Exited(Exit),
}

impl Processes {
    pub fn start(job: Job) -> io::Result<Self> {
        let masker = Masker::new(&job.credentials);
        let outputs =
            [Output::new(Stream::Stdout, &masker)?, Output::new(Stream::Stderr, &masker)?];
        let alarm = Some(Instant::now() + job.timeout);
        let main = spawn(&job, 0, &outputs);
        Ok(Self { job, outputs, step: 0, main, halt: None, alarm })
    }

    pub fn step(&self) -> Step {
        self.job.steps[self.step].0
    }

    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    /// Asks every process to end. The first cause stands, and a finished job has none.
    pub fn halt(&mut self, cause: Halt, signal: Signal) {
        if self.halt.is_none() && matches!(self.main, Main::Running(_)) {
            self.halt = Some(cause);
            self.alarm = Some(Instant::now() + GRACE);
            signal_all(signal);
            signal_all(Signal::SIGCONT);
        }
    }

    /// Does whatever is due. Returns the report once no process is left.
    pub fn advance(&mut self) -> Option<Report> {
        let any_left = self.reap();
        let has_next = self.halt.is_none() && self.step + 1 < self.job.steps.len();
        if has_next && matches!(self.main, Main::Exited(Exit::Code(0))) {
            self.step += 1;
            self.main = spawn(&self.job, self.step, &self.outputs);
            return self.advance();
        }
        if self.alarm.take_if(|alarm| *alarm <= Instant::now()).is_some() {
            match self.halt {
                None => self.halt(Halt::Deadline(self.job.timeout), Signal::SIGTERM),
                Some(_) => signal_all(Signal::SIGKILL),
            }
        }
        let Main::Exited(exit) = &self.main else { return None };
        // After a halt, the others get their grace even if the main process was quick.
        if self.halt.is_none() || !any_left {
            signal_all(Signal::SIGKILL);
        }
        (!any_left).then(|| Report::Finished {
            step: self.step(),
            exit: exit.clone(),
            halt: self.halt,
        })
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

fn spawn(job: &Job, step: usize, [stdout, stderr]: &[Output; 2]) -> Main {
    let words = &job.steps[step].1;
    let start = || {
        let credentials =
            job.credentials.iter().map(|secret| (secret.name.as_str(), secret.value.expose()));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(container::repo(&job.user.name));
        command.env_clear().envs(&job.env).envs(credentials);
        command
            .stdin(Stdio::null())
            .stdout(stdout.writer.try_clone()?)
            .stderr(stderr.writer.try_clone()?);
        // SAFETY: the closure makes two system calls and allocates nothing.
        unsafe {
            command.pre_exec(|| {
                nix::unistd::setsid()?;
                Ok(SigSet::empty().thread_set_mask()?)
            });
        }
        command.spawn()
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
