//! Watches a job that runs, and stops it when there is a cause.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::job_log::JobEvent;
use agentd_core::lifecycle::{Event, Phase};
use agentd_core::mask::Masker;
use agentd_core::outcome::{Ending, Outcome};
use agentd_core::report::{Finished, Report, Step};
use agentd_core::secret::NamedSecret;
use agentd_engine::{Container, Link};
use agentd_protocol::link::{GRACE, ToInit};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::collecting::Collecting;
use super::context::Session;
use super::follower::{Follower, News};
use super::pacing::SLACK;
use super::ports::Network;

/// How long an agent has to print why its call was refused, before it is stopped.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Running {
    session: Session,
    follower: Box<Follower>,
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
        let follower = Follower::new(&session, container, network, Some(link), Some(credentials));
        Self { session, follower: Box::new(follower) }
    }

    pub fn adopt(
        session: Session,
        container: Box<dyn Container>,
        network: Box<dyn Network>,
    ) -> Self {
        let follower = Follower::new(&session, container, network, None, None);
        Self { session, follower: Box::new(follower) }
    }

    pub async fn run(mut self) -> Ran {
        loop {
            let news = match self.session.entry.phase.clone() {
                Phase::Running => self.supervise().await,
                Phase::Halting(Ending { outcome: Outcome::BudgetExceeded, .. }) => {
                    self.stop_after_last_words().await
                }
                Phase::Stopping | Phase::Halting(_) => self.stop().await,
                Phase::Ended(ending) => return self.end(ending),
                Phase::Queued | Phase::Preparing | Phase::Sealed => {
                    let Follower { container, network, .. } = *self.follower;
                    return Ran::NeverStarted { session: self.session, container, network };
                }
            };
            match news {
                News::Event(event) => self.advance(event).await,
                News::Boundary(next) => self.reach_boundary(next).await,
            }
        }
    }

    async fn advance(&mut self, mut event: Event) {
        if let Event::Reported(Report::Finished(Finished { output: Some(output), .. })) = &mut event
        {
            *output = self.inherited_masker().await.text(output);
        }
        if let Some(line) = JobEvent::before(&event) {
            while let Err(error) = self.session.record.log(&line) {
                self.session.ports.capacity.use_reserve();
                self.session.pause_after(&error).await;
            }
        }
        self.session.advance(event).await;
    }

    /// Init is not given every value that may have come with the work.
    async fn inherited_masker(&mut self) -> Masker {
        loop {
            match self.session.workspace.inherited_secrets(self.session.summary()).await {
                Ok(secrets) => return Masker::new(&secrets.possible),
                Err(error) => self.session.pause_after(&error).await,
            }
        }
    }

    /// A stop waits for this, because the save must not meet its threads in the clone.
    async fn reach_boundary(&mut self, next: Step) {
        let Self { session, follower } = self;
        match session.workspace.reach_boundary(session.summary(), next).await {
            Ok(()) if session.live.stopped_by().is_some() => {}
            Ok(()) => {
                session.recovered();
                follower.pass_boundary();
            }
            Err(error) => session.pause_after(&error).await,
        }
    }

    fn end(self, ending: Ending) -> Ran {
        let Follower { container, network, credentials, report, .. } = *self.follower;
        let collecting = Collecting::new(self.session, ending, Some(container), Some(network));
        Ran::Ended(collecting.knowing(credentials, report.is_some()))
    }

    /// Returns when the job ends or pauses, or when there is a cause to end it.
    async fn supervise(&mut self) -> News {
        let live = Arc::clone(&self.session.live);
        let halted = self.follower.network.halted();
        let overdue = self.follower.pacing.overdue();
        let news = tokio::select! {
            biased;
            () = live.stop_requested() => return News::Event(self.session.accept_stop().await),
            ending = halted => return News::Event(Event::Halted(ending)),
            ending = live.found_filling_a_disk() => return News::Event(Event::Halted(ending)),
            news = self.watch(false, overdue) => news,
        };

        // A refused call or a failed write can end the command before its cause is noticed here.
        if let News::Event(Event::Reported(report)) = &news
            && Ending::from(report.clone()).outcome.is_failure()
        {
            self.session.ports.capacity.find_disk_fillers().await;
        }
        let network = &self.follower.network;
        let outage = || match &news {
            News::Event(Event::Reported(Report::Finished(job))) => network.after_last_call(job),
            _ => None,
        };
        let cause = network.over_budget().or_else(|| live.fills_a_disk()).or_else(outage);
        cause.map_or(news, |ending| News::Event(Event::Halted(ending)))
    }

    async fn stop_after_last_words(&mut self) -> News {
        match timeout(LAST_WORDS, self.watch(false, pending())).await {
            Ok(News::Boundary(_)) | Err(_) => self.stop().await,
            Ok(news) => news,
        }
    }

    /// A session that goes on filling a disk loses the rest of its grace.
    async fn stop(&mut self) -> News {
        let fills_on = self.session.live.found_filling_again();
        tokio::select! {
            biased;
            news = self.watch(true, sleep(GRACE + SLACK)) => news,
            () = fills_on => News::Event(Event::Overdue),
        }
    }

    async fn watch(&mut self, is_stopping: bool, overdue: impl Future<Output = ()>) -> News {
        let news = tokio::select! {
            biased;
            news = self.follower.follow(&mut self.session, is_stopping) => news,
            () = overdue => News::Event(Event::Overdue),
        };
        self.follower.store_the_rest(&mut self.session).await;
        news
    }
}
