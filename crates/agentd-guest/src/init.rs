//! The loop that ties the link, the processes and their output together.

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use agentd_core::container;
use agentd_core::report::{Halt, Report, Step};
use agentd_core::secret::NamedSecret;
use agentd_protocol::link::{self, FromInit, Job, ToInit};
use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::backlog::Backlog;
use crate::handover::Handover;
use crate::link::Link;
use crate::output::Output;
use crate::processes::{Processes, signal_all};
use crate::setup;
use crate::shortage::OomScore;

/// With a daemon connected, a writer waits once this much is unacknowledged.
const WINDOW_BYTES: u64 = 1 << 20;

const ENDING_SIGNALS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT];
const PASSED_SIGNALS: [Signal; 3] = [Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2];

enum Stage {
    Waiting,
    SetUp(Result<Box<Job>>),
    Running(Box<Processes>),
    Ended(Report),
    Released,
}

struct Init {
    listener: UnixListener,
    handover_listener: UnixListener,
    handover: Handover,
    signals: SignalFd,
    oom_score: Rc<OomScore>,
    link: Option<Link>,
    stage: Stage,
    announced: Option<Step>,
    credentials: Option<Vec<NamedSecret>>,
    backlog: Backlog,
    backlog_limit: u64,
}

pub fn run() -> Result<()> {
    // Anywhere else, signalling every process would end the user's whole login.
    ensure!(std::process::id() == 1, "init runs only as PID 1 of a session's container");
    let oom_score = Rc::new(OomScore::lower().context("cannot set init's oom_score_adj")?);
    // The session has init's uid. This keeps it out of init's memory and descriptors.
    nix::sys::prctl::set_dumpable(false)?;
    let handled: SigSet =
        ENDING_SIGNALS.into_iter().chain(PASSED_SIGNALS).chain([Signal::SIGCHLD]).collect();
    handled.thread_block()?;
    let listen = |name| {
        let listener = UnixListener::bind(Path::new(container::LINK).join(name));
        listener
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .context("cannot listen")
    };
    let mut init = Init {
        // The daemon takes the second socket as the sign that both are there.
        handover_listener: listen(link::HANDOVER_SOCKET)?,
        listener: listen(link::SOCKET)?,
        handover: Handover::default(),
        signals: SignalFd::with_flags(&handled, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
        oom_score,
        link: None,
        stage: Stage::Waiting,
        announced: None,
        credentials: None,
        backlog: Backlog::default(),
        backlog_limit: WINDOW_BYTES,
    };
    while !matches!(init.stage, Stage::Released) {
        let [has_caller, has_signals, has_request] = init.wait();
        if has_request {
            let processes = if let Stage::Running(processes) = &mut init.stage {
                Some(&mut **processes)
            } else {
                None
            };
            // The caller notices a failure, and decides what it means.
            let _ = init
                .handover_listener
                .accept()
                .and_then(|(caller, _)| init.handover.serve(caller, processes));
        }
        if has_signals {
            init.take_signals();
        }
        init.take_messages();
        if has_caller {
            init.accept();
        }
        init.advance();
        init.flush();
    }
    Ok(())
}

impl Init {
    fn has_room(&self) -> bool {
        self.backlog.memory() < if self.link.is_some() { WINDOW_BYTES } else { self.backlog_limit }
    }

    /// Sleeps until there is something to do. Says which of the first three things watched are
    /// ready.
    fn wait(&self) -> [bool; 3] {
        let readable = |fd| PollFd::new(fd, PollFlags::POLLIN);
        let mut watched = vec![
            readable(self.listener.as_fd()),
            readable(self.signals.as_fd()),
            readable(self.handover_listener.as_fd()),
        ];
        watched.extend(self.link.as_ref().map(Link::interest));
        let mut timeout = PollTimeout::NONE;
        if let Stage::Running(processes) = &self.stage {
            watched
                .extend(processes.outputs.iter().filter(|_| self.has_room()).map(Output::interest));
            if let Some(alarm) = processes.alarm() {
                let rest =
                    alarm.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
                timeout = rest.try_into().unwrap_or(PollTimeout::MAX);
            }
        }
        if poll(&mut watched, timeout).is_err() {
            // The session can lower init's limits. That must not stop the deadline, or spin.
            std::thread::sleep(Duration::from_millis(50));
            return [true; 3];
        }
        [0, 1, 2].map(|index| watched[index].any().unwrap_or(true))
    }

    fn accept(&mut self) {
        if let Ok(mut link) = self.listener.accept().and_then(|(socket, _)| Link::new(socket)) {
            link.send(FromInit::Hello {
                version: link::VERSION,
                credentials: self.credentials.clone(),
            });
            self.link = Some(link);
        }
    }

    fn take_signals(&mut self) {
        while let Ok(Some(info)) = self.signals.read_signal() {
            // Only the kernel can claim `SI_USER`, and a sender outside the container has no pid.
            let from_outside = info.ssi_code == nix::libc::SI_USER && info.ssi_pid == 0;
            let Some(signal) =
                Signal::try_from(info.ssi_signo as i32).ok().filter(|_| from_outside)
            else {
                continue;
            };
            match (&mut self.stage, ENDING_SIGNALS.contains(&signal)) {
                (Stage::Running(processes), true) => processes.halt(Halt::Engine, signal),
                (Stage::Running(_), false) => signal_all(signal),
                (Stage::Waiting | Stage::SetUp(_), true) => self.stage = Stage::Released,
                _ => {}
            }
        }
    }

    fn take_messages(&mut self) {
        while let Some(link) = &mut self.link {
            match (link.receive(), &mut self.stage) {
                (Ok(None), _) => return,
                (Err(_), _) => self.link = None,
                (Ok(Some(ToInit::SetUp(mut job))), stage @ Stage::Waiting) => {
                    *stage = Stage::SetUp(setup::prepare(&mut job).map(|()| job))
                }
                (Ok(Some(ToInit::Start)), stage @ Stage::SetUp(_)) => {
                    link.resume_at(0);
                    if let Stage::SetUp(job) = std::mem::replace(stage, Stage::Waiting) {
                        self.start(job);
                    }
                }
                (Ok(Some(ToInit::Ack(position))), _) => {
                    link.resume_at(position);
                    self.backlog.acknowledge(position);
                }
                (Ok(Some(ToInit::Stop)), Stage::Running(processes)) => {
                    processes.halt(Halt::Stop, Signal::SIGTERM)
                }
                (Ok(Some(ToInit::Release)), stage) => *stage = Stage::Released,
                (Ok(Some(ToInit::SetUp(_) | ToInit::Start | ToInit::Stop)), _) => {}
            }
        }
    }

    fn start(&mut self, job: Result<Box<Job>>) {
        let credentials = self.credentials.insert(Vec::new());
        let started = job.and_then(|job| {
            (*credentials, self.backlog_limit) = (job.credentials.clone(), job.backlog_bytes);
            Ok(Processes::start(*job, Rc::clone(&self.oom_score))?)
        });
        self.stage = match started {
            Ok(processes) => Stage::Running(Box::new(processes)),
            Err(error) => Stage::Ended(Report::SetupFailed(format!("{error:#}"))),
        };
    }

    fn advance(&mut self) {
        let has_room = self.has_room();
        let Stage::Running(processes) = &mut self.stage else { return };
        for output in processes.outputs.iter_mut().filter(|_| has_room) {
            output.read_into(&mut self.backlog);
        }
        let report = processes.advance();
        if let Some(link) = &mut self.link
            && self.announced.replace(processes.step()) != Some(processes.step())
        {
            link.send(FromInit::Step(processes.step()));
        }
        if let Some(report) = report {
            processes.outputs.iter_mut().for_each(|output| output.drain_into(&mut self.backlog));
            self.stage = Stage::Ended(report);
        }
    }

    fn flush(&mut self) {
        let report = if let Stage::Ended(report) = &self.stage { Some(report) } else { None };
        self.link.take_if(|link| link.flush(&self.backlog, report).is_err());
    }
}
