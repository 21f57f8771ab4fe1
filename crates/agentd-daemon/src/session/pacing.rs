//! The daemon's side of a job's clock.
//!
//! Init sees the processes, and the daemon sees who waits and what passes the gateway. So the daemon
//! says when a job may rest, and init says when it does. The slot and the daemon's own timer follow.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::job_log::JobEvent;
use agentd_core::report::{Pace, Progress};
use agentd_protocol::link::GRACE;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::context::Session;
use crate::live::Live;

/// Init keeps the deadline and the grace itself. This much later, it is taken for stuck.
pub const SLACK: Duration = Duration::from_secs(20);

/// No longer than init takes to find a job idle.
const TRAFFIC_PERIOD: Duration = Duration::from_millis(500);

/// A job that keeps dozing off must not fill its record.
const MOST_LOGGED_RESTS: usize = 500;

pub struct Pacing {
    live: Arc<Live>,
    timeout: Duration,
    /// As init said last.
    used: Duration,
    /// When init is overdue, unless its clock stands.
    due: watch::Sender<Option<Instant>>,
    waiters: watch::Receiver<usize>,
    traffic: Traffic,
    /// What init has been told over this link.
    may_rest: Option<bool>,
    is_rest_logged: bool,
    logged_rests: usize,
}

/// As of the last look.
struct Traffic {
    last: std::time::Instant,
    is_flowing: bool,
    next_look: Instant,
}

impl Traffic {
    fn quiet(live: &Live) -> Self {
        let last = *live.last_traffic.lock().unwrap();
        Self { last, is_flowing: false, next_look: Instant::now() + TRAFFIC_PERIOD }
    }

    fn look(&mut self, live: &Live) {
        let now = Self::quiet(live);
        *self = Self { is_flowing: now.last != self.last, ..now };
    }
}

impl Pacing {
    pub fn new(session: &Session, is_adopted: bool) -> Self {
        let pacing = Self {
            live: Arc::clone(&session.live),
            timeout: Duration::from_secs_f64(session.summary().timeout_seconds),
            used: Duration::ZERO,
            due: watch::Sender::new(None),
            waiters: session.live.slot.waiters(),
            traffic: Traffic::quiet(&session.live),
            may_rest: None,
            // The last daemon may have logged one.
            is_rest_logged: is_adopted,
            logged_rests: 0,
        };
        pacing.run_timer();
        pacing
    }

    /// Returns once init should long have ended the job.
    pub fn overdue(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.due.subscribe();
        async move {
            loop {
                let due = *changes.borrow_and_update();
                tokio::select! {
                    biased;
                    Ok(()) = changes.changed() => {}
                    () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => return,
                }
            }
        }
    }

    /// Returns when init must be told anew whether the job may rest. Dropping this loses nothing.
    pub async fn next_permission(&mut self) -> bool {
        loop {
            let is_waiting = *self.waiters.borrow() > 0;
            let may_rest = is_waiting && !self.traffic.is_flowing;
            if self.may_rest.replace(may_rest) != Some(may_rest) {
                self.run_timer();
                return may_rest;
            }

            tokio::select! {
                biased;
                // One waiter may have taken another's place, and the slot with it.
                Ok(()) = self.waiters.changed() => {
                    self.may_rest = None;
                    self.traffic = Traffic::quiet(&self.live);
                }
                () = sleep_until(self.traffic.next_look), if is_waiting => {
                    self.traffic.look(&self.live);
                }
            }
        }
    }

    pub fn hear(&mut self, progress: Progress, session: &Session) {
        let is_resting = progress.pace == Pace::Resting && self.may_rest == Some(true);
        if is_resting {
            self.live.slot.release();
        } else {
            self.live.slot.hold();
        }

        self.used = progress.used;
        let stands = is_resting || matches!(progress.pace, Pace::Before(_));
        self.due.send_replace((!stands).then(|| self.due_from_now()));
        self.log(is_resting, session);
    }

    /// Until init speaks again, nothing says that its clock stands.
    pub fn lose_link(&mut self) {
        self.may_rest = None;
        self.run_timer();
    }

    /// Does nothing if it runs.
    pub fn run_timer(&self) {
        if self.due.borrow().is_none() {
            self.due.send_replace(Some(self.due_from_now()));
        }
    }

    fn due_from_now(&self) -> Instant {
        Instant::now() + self.timeout.saturating_sub(self.used) + GRACE + SLACK
    }

    /// These lines give the time used if init never reports it.
    fn log(&mut self, is_resting: bool, session: &Session) {
        let seconds_used = self.used.as_secs_f64();
        let event = match (self.is_rest_logged, is_resting) {
            (false, true) if self.logged_rests < MOST_LOGGED_RESTS => {
                self.logged_rests += 1;
                JobEvent::Resting { seconds_used }
            }
            (true, false) => JobEvent::Working { seconds_used },
            _ => return,
        };
        self.is_rest_logged = is_resting;
        let _ = session.record.log(&event);
    }
}
