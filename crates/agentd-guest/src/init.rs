//! The loop that ties the link, the processes and their output together.

use std::io;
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
use crate::job::{OomScore, Processes, signal_all};
use crate::link::Link;
use crate::setup;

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

/// What has woken init, besides the link and the output, which are tried every time.
struct Ready {
    daemon: bool,
    signals: bool,
    handover: bool,
}

pub fn run() -> Result<()> {
    // Anywhere else, signalling every process would end the user's whole login.
    ensure!(std::process::id() == 1, "init runs only as PID 1 of a session's container");
    let mut init = Init::new()?;

    while !matches!(init.stage, Stage::Released) {
        let ready = init.wait();
        if ready.handover {
            // The caller notices a failure, and decides what it means.
            let _ = init.serve_handover();
        }
        if ready.signals {
            init.take_signals();
        }
        init.take_messages();
        if ready.daemon {
            init.accept_daemon();
        }
        init.advance();
        init.flush();
    }
    Ok(())
}

fn listen(name: &str) -> Result<UnixListener> {
    let path = Path::new(container::LINK).join(name);
    let listener = UnixListener::bind(path).context("cannot listen")?;
    listener.set_nonblocking(true).context("cannot listen")?;
    Ok(listener)
}

impl Init {
    fn new() -> Result<Self> {
        let oom_score = Rc::new(OomScore::lower().context("cannot set init's oom_score_adj")?);
        // The session has init's uid. This keeps it out of init's memory and descriptors.
        nix::sys::prctl::set_dumpable(false)?;

        let handled: SigSet =
            ENDING_SIGNALS.into_iter().chain(PASSED_SIGNALS).chain([Signal::SIGCHLD]).collect();
        handled.thread_block()?;

        // The daemon takes the second socket as the sign that both are there.
        let handover_listener = listen(link::HANDOVER_SOCKET)?;
        let listener = listen(link::SOCKET)?;

        Ok(Self {
            listener,
            handover_listener,
            handover: Handover::default(),
            signals: SignalFd::with_flags(
                &handled,
                SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC,
            )?,
            oom_score,
            link: None,
            stage: Stage::Waiting,
            announced: None,
            credentials: None,
            backlog: Backlog::default(),
            backlog_limit: WINDOW_BYTES,
        })
    }

    fn has_room(&self) -> bool {
        let limit = if self.link.is_some() { WINDOW_BYTES } else { self.backlog_limit };
        self.backlog.memory() < limit
    }

    /// Sleeps until there is something to do.
    fn wait(&self) -> Ready {
        let readable = |fd| PollFd::new(fd, PollFlags::POLLIN);
        let mut watched = vec![
            readable(self.listener.as_fd()),
            readable(self.signals.as_fd()),
            readable(self.handover_listener.as_fd()),
        ];
        watched.extend(self.link.as_ref().map(Link::interest));

        let mut timeout = PollTimeout::NONE;
        if let Stage::Running(processes) = &self.stage {
            if self.has_room() {
                watched.extend(processes.output_interests());
            }
            if let Some(alarm) = processes.alarm() {
                let rest =
                    alarm.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
                timeout = rest.try_into().unwrap_or(PollTimeout::MAX);
            }
        }

        if poll(&mut watched, timeout).is_err() {
            // The session can lower init's limits. That must not stop the deadline, or spin.
            std::thread::sleep(Duration::from_millis(50));
            return Ready { daemon: true, signals: true, handover: true };
        }

        let is_ready = |index: usize| watched[index].any().unwrap_or(true);
        Ready { daemon: is_ready(0), signals: is_ready(1), handover: is_ready(2) }
    }

    fn serve_handover(&mut self) -> io::Result<()> {
        let (caller, _) = self.handover_listener.accept()?;
        match &mut self.stage {
            Stage::Running(processes) => self.handover.serve(caller, Some(processes)),
            _ => self.handover.serve(caller, None),
        }
    }

    /// A new daemon takes the place of the last.
    fn accept_daemon(&mut self) {
        let Ok((socket, _)) = self.listener.accept() else { return };
        let Ok(mut link) = Link::new(socket) else { return };

        link.send(FromInit::Hello {
            version: link::VERSION,
            credentials: self.credentials.clone(),
        });
        self.link = Some(link);
    }

    fn take_signals(&mut self) {
        while let Ok(Some(info)) = self.signals.read_signal() {
            // Only the kernel can claim `SI_USER`, and a sender outside the container has no pid.
            let is_from_outside = info.ssi_code == nix::libc::SI_USER && info.ssi_pid == 0;
            if !is_from_outside {
                continue;
            }
            let Ok(signal) = Signal::try_from(info.ssi_signo as i32) else { continue };

            let is_ending = ENDING_SIGNALS.contains(&signal);
            match &mut self.stage {
                Stage::Running(processes) if is_ending => processes.halt(Halt::Engine, signal),
                Stage::Running(_) => signal_all(signal),
                Stage::Waiting | Stage::SetUp(_) if is_ending => self.stage = Stage::Released,
                _ => {}
            }
        }
    }

    fn take_messages(&mut self) {
        while let Some(link) = &mut self.link {
            let message = match link.receive() {
                Ok(Some(message)) => message,
                Ok(None) => return,
                Err(_) => {
                    self.link = None;
                    return;
                }
            };

            match (message, &mut self.stage) {
                (ToInit::SetUp(mut job), Stage::Waiting) => {
                    let prepared = setup::prepare(&mut job);
                    self.stage = Stage::SetUp(prepared.map(|()| job));
                }
                (ToInit::Start, Stage::SetUp(_)) => {
                    link.resume_at(0);
                    if let Stage::SetUp(job) = std::mem::replace(&mut self.stage, Stage::Waiting) {
                        self.start(job);
                    }
                }
                (ToInit::Ack(position), _) => {
                    link.resume_at(position);
                    self.backlog.acknowledge(position);
                }
                (ToInit::Stop, Stage::Running(processes)) => {
                    processes.halt(Halt::Stop, Signal::SIGTERM);
                }
                (ToInit::MayRest(may_rest), Stage::Running(processes)) => {
                    link.report_progress();
                    processes.allow_rest(may_rest);
                }
                (ToInit::Begin(step), Stage::Running(processes)) => processes.begin(step),
                (ToInit::Mask(secrets), stage) => {
                    link.send(FromInit::Masked(secrets.len()));
                    if let Stage::Running(processes) = stage {
                        processes.also_mask(secrets);
                    }
                }
                (ToInit::Release, _) => self.stage = Stage::Released,
                (
                    ToInit::SetUp(_)
                    | ToInit::Start
                    | ToInit::Stop
                    | ToInit::MayRest(_)
                    | ToInit::Begin(_),
                    _,
                ) => {}
            }
        }
    }

    fn start(&mut self, job: Result<Box<Job>>) {
        // From now on, the greeting tells a daemon that the job has been started.
        self.credentials = Some(Vec::new());

        self.stage = match job.map(|job| self.start_processes(*job)) {
            Ok(processes) => Stage::Running(Box::new(processes)),
            Err(error) => Stage::Ended(Report::SetupFailed(format!("{error:#}"))),
        };
    }

    fn start_processes(&mut self, job: Job) -> Processes {
        self.credentials = Some(job.credentials.clone());
        self.backlog_limit = job.backlog_bytes;
        Processes::start(job, Rc::clone(&self.oom_score))
    }

    fn advance(&mut self) {
        let has_room = self.has_room();
        let Stage::Running(processes) = &mut self.stage else { return };
        if has_room {
            processes.read_output(&mut self.backlog);
        }

        let report = processes.advance(&mut self.backlog);
        if let Some(link) = &mut self.link {
            let step = processes.step();
            if self.announced.replace(step) != Some(step) {
                link.send(FromInit::Step(step));
            }
            link.send_progress(processes.progress());
        }

        if let Some(report) = report {
            self.stage = Stage::Ended(report);
        }
    }

    fn flush(&mut self) {
        let Some(link) = &mut self.link else { return };
        let report = match &self.stage {
            Stage::Ended(report) => Some(report),
            _ => None,
        };

        if link.flush(&self.backlog, report).is_err() {
            self.link = None;
        }
    }
}
