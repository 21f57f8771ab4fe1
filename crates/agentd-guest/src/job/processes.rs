//! The job's processes: starting each step, reaping, and ending them all.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::rc::Rc;
use std::time::Instant;

use agentd_core::container::PARK_MARKER;
use agentd_core::mask::Masker;
use agentd_core::outcome::Outcome;
use agentd_core::report::{Exit, Finished, Halt, Pace, Progress, Report, Step};
use agentd_core::secret::NamedSecret;
use agentd_host::tree;
use agentd_protocol::link::{GRACE, Job};
use nix::libc;
use nix::poll::PollFd;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::command::session_command;
use super::git::GitNotes;
use super::output::Output;
use super::shells::{Shell, Shells};
use super::shortage::{Counts, OomScore};
use super::timer::Timer;
use crate::backlog::Backlog;

pub struct Processes {
    job: Job,
    output: Output,
    /// The index of the step that runs, or ran last.
    step: usize,
    main: Main,
    counts_before_step: Counts,
    oom_score: Rc<OomScore>,
    git_notes: GitNotes,
    timer: Timer,
    halt: Option<Halt>,
    end_of_grace: Option<Instant>,
    /// Whether the session's own processes are gone. Any that are left are those of the git notes.
    is_winding_up: bool,
    shells: Shells,
}

enum Main {
    Running(libc::pid_t),
    /// It has exited 0, and this step begins when the daemon says so.
    Before(Step),
    Parked,
    Exited(Exit),
}

impl Processes {
    pub fn start(job: Job, oom_score: Rc<OomScore>) -> Self {
        let mut processes = Self {
            output: Output::new(Masker::new(&job.credentials).with(&job.also_masked)),
            step: 0,
            main: Main::Before(job.steps[0].0),
            counts_before_step: Counts::now(),
            git_notes: GitNotes::new(Rc::clone(&oom_score)),
            oom_score,
            timer: Timer::stopped(job.timeout),
            halt: None,
            end_of_grace: None,
            is_winding_up: false,
            shells: Shells::default(),
            job,
        };
        processes.start_step();
        processes
    }

    pub fn step(&self) -> Step {
        self.job.steps[self.step].0
    }

    pub fn progress(&self) -> Progress {
        let pace = match self.main {
            Main::Before(next) => Pace::Before(next),
            _ if self.timer.is_resting() => Pace::Resting,
            _ => Pace::Working,
        };
        Progress { pace, used: self.timer.used() }
    }

    pub fn alarm(&self) -> Option<Instant> {
        [self.timer.alarm(), self.end_of_grace, self.git_notes.due()].into_iter().flatten().min()
    }

    pub fn output_interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.output.interests()
    }

    pub fn read_output(&mut self, backlog: &mut Backlog) {
        if self.output.read_into(backlog) {
            self.timer.note_output();
        }
    }

    pub fn also_mask(&mut self, secrets: Vec<NamedSecret>) {
        self.output.also_mask(secrets);
    }

    pub fn allow_rest(&mut self, may_rest: bool) {
        self.timer.allow_rest(may_rest);
    }

    /// Does nothing unless the job waits before this very step.
    pub fn begin(&mut self, step: Step) {
        if !matches!(self.main, Main::Before(next) if next == step) {
            return;
        }

        // Only the command can park. A marker that stays parks the session, which is no success.
        let _ = tree::remove(Path::new(PARK_MARKER));
        self.step += 1;
        self.counts_before_step = Counts::now();
        self.start_step();
    }

    /// Asks every process to end. The first cause stands, and a finished job has none.
    pub fn halt(&mut self, cause: Halt, signal: Signal) {
        match self.main {
            Main::Running(_) if self.halt.is_none() => {}
            Main::Before(_) => self.main = Main::Exited(Exit::Code(0)),
            _ => return,
        }
        self.halt = Some(cause);
        self.timer.stop();
        self.end_of_grace = Some(Instant::now() + GRACE);

        signal_all(signal);
        signal_all(Signal::SIGCONT);
        // An interactive shell ignores SIGTERM, and would use up the grace.
        self.shells.hang_up();
    }

    /// Does whatever is due. Returns the report once no process is left, and all output is taken.
    pub fn advance(&mut self, backlog: &mut Backlog) -> Option<Report> {
        let any_left = self.reap();
        self.keep_time();

        let exit = match &self.main {
            Main::Running(_) | Main::Before(_) => return None,
            Main::Parked => Exit::Code(0),
            Main::Exited(exit) => exit.clone(),
        };
        // After a halt, the others get their grace even if the main process was quick.
        if self.halt.is_none() || !any_left || self.is_winding_up {
            signal_all(Signal::SIGKILL);
        }
        if any_left {
            return None;
        }
        if !self.is_winding_up {
            self.is_winding_up = true;
            self.git_notes.finish(&self.job);
            return self.advance(backlog);
        }

        self.output.drain_into(backlog);
        Some(self.report(exit))
    }

    fn keep_time(&mut self) {
        self.timer.look_if_due();
        if self.timer.is_up() {
            self.halt(Halt::Deadline(self.job.timeout), Signal::SIGTERM);
        }
        if self.end_of_grace.take_if(|end| *end <= Instant::now()).is_some() {
            signal_all(Signal::SIGKILL);
        }
        self.git_notes.refresh_if_due(&self.job);
    }

    fn report(&self, exit: Exit) -> Report {
        let mut job = Finished::new(self.step(), exit, self.halt);
        job.shortage = self.counts_before_step.shortage_since();
        job.is_parked = matches!(self.main, Main::Parked);
        job.used = Some(self.timer.used());
        job.output = job.needs_output().then(|| self.output.tail());
        Report::Finished(job)
    }

    fn start_step(&mut self) {
        self.timer.run();
        match self.spawn() {
            Ok(child) => self.main = Main::Running(child.id() as libc::pid_t),
            Err(error) => self.end_step(not_started(&self.job.steps[self.step].1[0], &error)),
        }
    }

    fn spawn(&mut self) -> io::Result<Child> {
        let (step, words) = &self.job.steps[self.step];
        let (stdout, stderr) = self.output.begin(*step)?;

        let mut command = session_command(&self.job, words);
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        self.oom_score.spawn(&mut command)
    }

    fn end_step(&mut self, exit: Exit) {
        self.timer.stop();

        let is_overruled = self.job.is_under_way
            && self.step() == Step::Precheck
            && matches!(exit, Exit::Code(code) if Outcome::of_exit_code(code) == Outcome::NothingReady);
        let has_passed = (exit == Exit::Code(0) || is_overruled) && self.halt.is_none();
        let has_marker = || Path::new(PARK_MARKER).symlink_metadata().is_ok();
        self.main = match self.job.steps.get(self.step + 1) {
            _ if has_passed && self.step() == Step::Command && has_marker() => Main::Parked,
            Some((next, _)) if has_passed => Main::Before(*next),
            _ => Main::Exited(exit),
        };

        // The daemon looks at the clone now. Nothing that verify does is work, so no notes follow it.
        match self.main {
            Main::Before(Step::Verify) => self.git_notes.finish(&self.job),
            Main::Before(_) => self.git_notes.refresh(&self.job),
            _ => {}
        }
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
                self.end_step(exit_of(status));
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

fn not_started(program: &str, error: &io::Error) -> Exit {
    if error.kind() == ErrorKind::NotFound {
        let cause = format!(
            "{program} (or the interpreter that it names) is not in the image or the clone"
        );
        return Exit::NotStarted { code: 127, cause };
    }
    Exit::NotStarted { code: 126, cause: format!("{program}: {error}") }
}
