//! Watches a job that runs, and stops it when there is a cause.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::lifecycle::{Event, Phase};
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::secret::NamedSecret;
use agentd_engine::{Container, Link};
use agentd_protocol::link::{GRACE, ToInit};
use serde_json::json;
use tokio::time::timeout;

use super::collecting::Collecting;
use super::context::Session;
use super::follower::Follower;
use super::ports::Network;

/// Init keeps the deadline and the grace itself. This much later, it is taken for stuck.
const SLACK: Duration = Duration::from_secs(20);

/// How long an agent has to print why its call was refused, before it is stopped.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Running {
    session: Session,
    follower: Follower,
}

pub enum Ran {
    Ended(Collecting),
    /// The link broke before init was told to start.
    NeverStarted {
        session: Session,
        container: Box<dyn Container>,
        network: Box<dyn Network>,
    },
}

impl Running {
    /// The ledger says that the session runs, and init has its job.
    pub fn start(
        session: Session,
        container: Box<dyn Container>,
        network: Box<dyn Network>,
        mut link: Link,
        credentials: Vec<NamedSecret>,
    ) -> Self {
        // After a stop, the next link finds that init never started.
        if session.live.stopped_by().is_some() {
            return Self::adopt(session, container, network);
        }
        link.send(ToInit::Start);
        session.record.note("started", json!({ "commit": session.summary().commit }));
        tracing::info!(event = "runner.session_started", "session started");
        Self { session, follower: Follower::new(container, network, Some(link), Some(credentials)) }
    }

    pub fn adopt(
        session: Session,
        container: Box<dyn Container>,
        network: Box<dyn Network>,
    ) -> Self {
        Self { session, follower: Follower::new(container, network, None, None) }
    }

    pub async fn run(mut self) -> Ran {
        loop {
            let event = match self.session.entry.phase.clone() {
                Phase::Running => self.supervise().await,
                Phase::Halting(Ending { outcome: Outcome::BudgetExceeded, .. }) => {
                    self.stop_after_last_words().await
                }
                Phase::Stopping | Phase::Halting(_) => self.stop().await,
                Phase::Ended(ending) => return self.end(ending),
                Phase::Queued | Phase::Preparing | Phase::Sealed => {
                    let Follower { container, network, .. } = self.follower;
                    return Ran::NeverStarted { session: self.session, container, network };
                }
            };
            self.session.advance(event).await;
        }
    }

    fn end(self, ending: Ending) -> Ran {
        let Follower { container, network, credentials, report, .. } = self.follower;
        let collecting = Collecting::new(self.session, ending, Some(container), Some(network));
        Ran::Ended(collecting.knowing(credentials, report.is_some()))
    }

    /// Returns when the job ends, or when there is a cause to end it.
    async fn supervise(&mut self) -> Event {
        let live = Arc::clone(&self.session.live);
        let halted = self.follower.network.halted();
        let event = tokio::select! {
            biased;
            () = live.stop_requested() => return self.session.accept_stop().await,
            ending = halted => return Event::Halted(ending),
            ending = live.found_filling_a_disk() => return Event::Halted(ending),
            event = self.watch(false) => event,
        };

        // A refused call or a failed write can end the command before its cause is noticed here.
        if let Event::Reported(report) = &event
            && Ending::from(report.clone()).outcome.is_failure()
        {
            self.session.ports.capacity.find_disk_fillers().await;
        }
        let cause = self.follower.network.over_budget().or_else(|| live.fills_a_disk());
        cause.map_or(event, Event::Halted)
    }

    async fn stop_after_last_words(&mut self) -> Event {
        match timeout(LAST_WORDS, self.watch(false)).await {
            Ok(event) => event,
            Err(_) => self.stop().await,
        }
    }

    /// A session that goes on filling a disk loses the rest of its grace.
    async fn stop(&mut self) -> Event {
        let fills_on = self.session.live.found_filling_again();
        tokio::select! {
            biased;
            event = self.watch(true) => event,
            () = fills_on => Event::Overdue,
        }
    }

    async fn watch(&mut self, is_stopping: bool) -> Event {
        let mut limit = GRACE + SLACK;
        if !is_stopping {
            limit += Duration::from_secs_f64(self.session.summary().timeout_seconds);
        }
        let following = self.follower.follow(&mut self.session, is_stopping);
        let event = timeout(limit, following).await.unwrap_or(Event::Overdue);
        self.follower.store_the_rest(&mut self.session).await;
        event
    }
}
