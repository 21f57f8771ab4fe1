//! Follows a job over its link: stores the output, and waits for the report.

use std::collections::VecDeque;
use std::time::Duration;

use agentd_core::lifecycle::Event;
use agentd_core::output::Chunk;
use agentd_core::report::{Pace, Report, Step};
use agentd_core::secret::NamedSecret;
use agentd_engine::{self as engine, Container, Link, LinkError};
use agentd_protocol::frame::Frame;
use agentd_protocol::link::{FromInit, MASK_VERSION, PROGRESS_VERSION, ToInit};
use anyhow::{Context, Result};
use serde_json::json;
use tokio::time::sleep;

use super::context::Session;
use super::pacing::Pacing;
use super::ports::Network;

const NO_NETWORK_PAUSE: Duration = Duration::from_secs(1);

/// Dropping any of its futures loses nothing.
pub struct Follower {
    pub container: Box<dyn Container>,
    pub network: Box<dyn Network>,
    /// The values that the session was given, once they are known.
    pub credentials: Option<Vec<NamedSecret>>,
    /// Init sends it once for each link, so it is kept until it has been acted on.
    pub report: Option<Report>,
    pub pacing: Pacing,
    /// The step that init waits to begin.
    boundary: Option<Step>,
    link: Option<Link>,
    /// How many of the output's masks have been sent over this link.
    masks_sent: usize,
    /// Output that has arrived but is not stored yet. Init's window bounds it.
    unstored: VecDeque<Chunk>,
}

pub enum News {
    Event(Event),
    /// Init waits to begin this step.
    Boundary(Step),
}

impl Follower {
    pub fn new(
        session: &Session,
        container: Box<dyn Container>,
        network: Box<dyn Network>,
        link: Option<Link>,
        credentials: Option<Vec<NamedSecret>>,
    ) -> Self {
        Self {
            container,
            network,
            credentials,
            report: None,
            pacing: Pacing::new(session, link.is_none()),
            boundary: None,
            link,
            masks_sent: 0,
            unstored: VecDeque::new(),
        }
    }

    /// Returns once the job has ended, is lost, or is at a boundary. With `is_stopping`, it tells
    /// init to end the job, and knows no boundaries.
    pub async fn follow(&mut self, session: &mut Session, is_stopping: bool) -> News {
        loop {
            if let Some(report) = &self.report {
                return News::Event(Event::Reported(report.clone()));
            }
            if let Some(next) = self.boundary
                && !is_stopping
            {
                return News::Boundary(next);
            }
            if self.link.is_none()
                && let Err(event) = self.reattach(session).await
            {
                return News::Event(event);
            }

            if is_stopping {
                self.send(ToInit::Stop);
            } else if let Err(error) = self.restore_network().await {
                tracing::error!(
                    event = "runner.no_network",
                    cause = format!("{error:#}"),
                    "the adopted session has no network; trying again"
                );
                self.lose_link();
                sleep(NO_NETWORK_PAUSE).await;
                continue;
            }

            match self.relay(session).await {
                Ok(()) => {}
                Err(LinkError::Broken(_)) => self.lose_link(),
                Err(error) => {
                    let cause = format!("init cannot be understood: {error}");
                    return News::Event(Event::Vanished(cause));
                }
            }
        }
    }

    /// If the word is lost, init names the boundary again over the next link.
    pub fn pass_boundary(&mut self) {
        if let Some(next) = self.boundary.take() {
            self.send(ToInit::Begin(next));
            self.pacing.run_timer();
        }
    }

    fn lose_link(&mut self) {
        self.link = None;
        self.masks_sent = 0;
        self.pacing.lose_link();
    }

    /// Waits for room if it must. Init is released only after this, so even a restart loses no
    /// output to a full disk.
    pub async fn store_the_rest(&mut self, session: &mut Session) {
        while let Err(error) = self.store_output(session) {
            session.ports.capacity.use_reserve();
            session.pause_after(&error).await;
        }
    }

    /// The error says why there is no job to follow.
    async fn reattach(&mut self, session: &mut Session) -> Result<(), Event> {
        loop {
            let error = match self.container.attach().await {
                Ok(link) if link.credentials.is_none() => {
                    self.credentials = Some(Vec::new());
                    return Err(Event::NeverStarted);
                }
                Ok(link) => match self.resume_on(link, session) {
                    Ok(()) => return Ok(()),
                    Err(error) => error,
                },
                Err(gone @ engine::Error::Gone { .. }) => {
                    return Err(Event::Vanished(gone.to_string()));
                }
                Err(engine::Error::Fatal(error)) => {
                    return Err(Event::Vanished(format!("the session cannot be adopted: {error}")));
                }
                Err(error) => error.into(),
            };
            session.pause_after(&error).await;
        }
    }

    /// Has init send again all that is not in the record.
    fn resume_on(&mut self, mut link: Link, session: &mut Session) -> Result<()> {
        link.send(ToInit::Ack(session.record.output_end()?));
        self.unstored.clear();
        self.credentials = link.credentials.take();
        let held = self.credentials.clone().unwrap_or_default();
        session.mask_in_errors([held, self.network.brokered()].concat());
        session.record.note("adopted", json!({}));
        tracing::debug!(link_version = link.version, "attached to init");
        self.link = Some(link);
        Ok(())
    }

    /// An adopted session has none until then.
    async fn restore_network(&mut self) -> engine::Result<()> {
        if !self.network.is_serving() {
            self.network.read_brokered().await;
            let incoming = self.container.listen(self.network.relays()).await?;
            self.network.serve(incoming, self.credentials.as_deref().unwrap_or_default());
        }
        Ok(())
    }

    /// Returns once the report has arrived, or a boundary.
    async fn relay(&mut self, session: &mut Session) -> Result<(), LinkError> {
        loop {
            let stored = self.store_output(session);
            let pause = stored.err().map(|error| session.note_failure(&error));
            let Some(link) = &mut self.link else { return Ok(()) };

            let mut next = tokio::select! {
                biased;
                may_rest = self.pacing.next_permission(), if link.version >= PROGRESS_VERSION => {
                    link.send(ToInit::MayRest(may_rest));
                    continue;
                }
                secrets = session.live.output_masks.more_than(self.masks_sent) => {
                    self.masks_sent = secrets.len();
                    if link.version >= MASK_VERSION {
                        link.send(ToInit::Mask(secrets));
                    } else {
                        // An older init cannot, and its job must not wait for ever.
                        session.live.output_masks.confirm(self.masks_sent);
                    }
                    continue;
                }
                frame = link.receive() => Some(frame?),
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => continue,
            };

            // All that has arrived, so that one acknowledgement serves for it.
            while let Some(frame) = next {
                match frame {
                    Frame::Output(chunk) => self.unstored.push_back(chunk),
                    Frame::Message(FromInit::Step(step)) => {
                        session.record.note("step", json!({ "step": step.to_string() }));
                    }
                    Frame::Message(FromInit::Progress(progress)) => {
                        self.pacing.hear(progress, session);
                        self.boundary = match progress.pace {
                            Pace::Before(next) => Some(next),
                            Pace::Working | Pace::Resting => None,
                        };
                    }
                    Frame::Message(FromInit::Masked(count)) => {
                        session.live.output_masks.confirm(count);
                    }
                    Frame::Message(FromInit::Ended(report)) => self.report = Some(report),
                    Frame::Message(FromInit::Hello { .. }) => {}
                }
                next = link.take()?;
            }
            if self.report.is_some() || self.boundary.is_some() {
                return Ok(());
            }
        }
    }

    fn store_output(&mut self, session: &mut Session) -> Result<()> {
        let Some(end) = self.unstored.back().map(Chunk::end) else { return Ok(()) };
        while let Some(chunk) = self.unstored.front() {
            session.record.append(chunk).context("cannot write output.log")?;
            self.unstored.pop_front();
        }
        self.send(ToInit::Ack(end));

        session.recovered();
        session.live.note_sign_of_life();
        session.record.show_output(&session.entry.summary)
    }

    fn send(&mut self, message: ToInit) {
        if let Some(link) = &mut self.link {
            link.send(message);
        }
    }
}
