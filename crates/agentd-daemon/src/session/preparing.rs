//! Gets the record, the clone and the container ready, side by side. Nothing of the session runs.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agentd_config::Profile;
use agentd_core::lifecycle::{Event, Phase};
use agentd_core::network::Mode;
use agentd_core::secret::NamedSecret;
use agentd_core::summary::Summary;
use agentd_engine::{self as engine, Container, Link, Plan, Progress};
use agentd_git::{Away, Shortage};
use agentd_protocol::link::ToInit;
use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::{Either, select};
use humantime::format_duration;
use serde_json::json;
use tokio::time::timeout;

use super::collecting::Collecting;
use super::context::Session;
use super::job::job;
use super::ports::{Network, StartingPoint};
use super::running::Running;
use crate::clock::now;
use crate::credentials;

/// For everything together. Each remote step gives up much sooner if it makes no progress.
const TIME_LIMIT: Duration = Duration::from_secs(2 * 3600);
const MOST_ATTEMPTS: usize = 4;

pub struct Preparing {
    session: Session,
    /// These two are of the last attempt, by this daemon or an earlier one.
    container: Option<Box<dyn Container>>,
    network: Option<Box<dyn Network>>,
}

pub enum Prepared {
    Ready(Running),
    Ended(Collecting),
}

/// Init has the job, and waits to be told to start it.
struct Ready {
    container: Box<dyn Container>,
    network: Box<dyn Network>,
    link: Link,
    credentials: Vec<NamedSecret>,
}

/// What a failed attempt calls for.
#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    /// The machine lacks processes, descriptors or memory.
    Wait,
    WaitForContainer,
    TryAgain,
    GiveUp,
}

impl Remedy {
    fn for_error(error: &anyhow::Error) -> Self {
        match (Shortage::of(error), error.downcast_ref()) {
            (Some(Shortage::Certain), _) => Self::Wait,
            (_, Some(engine::Error::OutOfCapacity(_))) => Self::WaitForContainer,
            (Some(Shortage::Possible), _) | (_, Some(engine::Error::Transient(_))) => {
                Self::TryAgain
            }
            _ => Self::GiveUp,
        }
    }
}

impl Preparing {
    pub fn new(
        session: Session,
        container: Option<Box<dyn Container>>,
        network: Option<Box<dyn Network>>,
    ) -> Self {
        Self { session, container, network }
    }

    pub async fn run(mut self) -> Prepared {
        let live = Arc::clone(&self.session.live);
        if self.session.entry.phase == Phase::Queued && live.stopped_by().is_none() {
            self.session.advance(Event::Admitted).await;
        }
        let prepared = tokio::select! {
            biased;
            () = live.stop_requested() => None,
            prepared = self.prepare() => Some(prepared),
        };

        let Self { mut session, container, network } = self;
        let event = match prepared {
            Some(Ok(Ready { container, network, link, credentials })) => {
                // Init starts only once this is stored, so no restart can run the job twice.
                session.advance(Event::Prepared).await;
                let running = Running::start(session, container, network, link, credentials);
                return Prepared::Ready(running);
            }
            Some(Err(error)) => after_failure(&error, network.as_deref()),
            None => session.accept_stop().await,
        };
        session.advance(event).await;
        let Phase::Ended(ending) = session.entry.phase.clone() else {
            unreachable!("a failure or a stop ends a set-up")
        };
        Prepared::Ended(Collecting::new(session, ending, container, network))
    }

    /// A stop may drop this at any point.
    async fn prepare(&mut self) -> Result<Ready> {
        let mut attempts = 0;
        loop {
            let error = match timeout(TIME_LIMIT, self.attempt()).await {
                Ok(Ok(ready)) => return Ok(ready),
                Ok(Err(error)) => error,
                Err(_) => anyhow!("the set-up took more than {}", format_duration(TIME_LIMIT)),
            };
            let remedy = Remedy::for_error(&error);
            if remedy == Remedy::Wait {
                self.session.pause_after(&error).await;
                continue;
            }

            let is_disk_full = self.session.ports.capacity.check_disks().is_err();
            let lacks_room = is_disk_full || remedy == Remedy::WaitForContainer;
            // Failing now would fail the whole queue, one run after the other.
            if lacks_room && self.wait_for_others(&error, remedy).await {
                attempts = 0;
                continue;
            }
            attempts += 1;
            if attempts == MOST_ATTEMPTS || (remedy == Remedy::GiveUp && !lacks_room) {
                return Err(error);
            }
        }
    }

    /// Says whether others held the containers or the disk that the set-up lacked.
    async fn wait_for_others(&mut self, error: &anyhow::Error, remedy: Remedy) -> bool {
        // It must not wait for what it holds itself.
        while let Err(stuck) = self.undo_last_attempt().await {
            self.session.pause_after(&stuck).await;
        }
        let capacity = Arc::clone(&self.session.ports.capacity);
        capacity.empty_trash().await;

        let mut was_held = false;
        if remedy == Remedy::WaitForContainer {
            was_held = capacity.has_containers();
            self.session.pause_after(error).await;
        }
        while let Err(full) = capacity.check_disks() {
            was_held = true;
            self.session.pause_after(&full).await;
        }
        was_held
    }

    async fn undo_last_attempt(&mut self) -> Result<()> {
        if let Some(container) = &mut self.container {
            container.remove().await?;
        }
        self.container = None;
        if let Some(network) = &mut self.network {
            network.close().await;
        }
        self.network = None;
        self.session.entry.summary.image_digest = None;
        self.session.workspace.reset().await
    }

    async fn attempt(&mut self) -> Result<Ready> {
        self.undo_last_attempt().await?;
        let Self { session, container, network } = self;
        let config = Arc::clone(&session.config);
        let profile = config.profile(session.summary().profile.as_str());
        let profile = profile.map_err(anyhow::Error::msg)?;
        profile.apply_to(&mut session.entry.summary);
        session.record.open(&session.entry.summary).await?;
        let details = json!({ "trigger": session.summary().trigger, "verify": profile.verify });
        session.record.note("preparing", details);

        let (plan, credentials) = gather(session, profile).await?;
        let image = plan.image.clone();
        let (brokered, held) = split_brokered(credentials, profile)?;
        session.mask_in_errors([&held[..], &brokered].concat());
        let opened_network = network.insert(session.open_network());
        opened_network.set_brokered(brokered);

        let started = container.insert(session.ports.engine.container(session.id()));
        started.ensure(plan, progress_of(session)).await?;
        let connecting = async {
            let link = started.attach().await?;
            let incoming = started.listen(opened_network.relays()).await?;
            opened_network.serve(incoming, &held);
            anyhow::Ok(link)
        };
        let file_owner = session.ports.engine.file_owner()?;
        let asked = now();
        let filling = session.workspace.fill(&session.entry.summary, profile, file_owner);
        let (mut link, starting_point) = side_by_side(connecting, filling).await?;
        opened_network.remote_answered(asked);
        started.deliver().await?;

        note_starting_point(&mut session.entry.summary, starting_point);
        let inherited = session.workspace.inherited_secrets(session.summary()).await?;
        let job = job(session.summary(), profile, image.clone(), held.clone(), inherited.for_init);
        link.send(ToInit::SetUp(Box::new(job)));
        let sent = link.flush().await.map_err(engine::Error::from);
        sent.context("cannot reach the container's init")?;
        session.entry.summary.image_digest = Some(image.digest);
        session.record.update(session.summary()).context("cannot write the record")?;

        let (container, network) = container.take().zip(network.take()).expect("both were set");
        Ok(Ready { container, network, link, credentials: held })
    }
}

fn after_failure(error: &anyhow::Error, network: Option<&dyn Network>) -> Event {
    let cause = format!("{error:#}");
    if error.is::<Away>()
        && let Some(ending) = network.and_then(|it| it.after_absent_remote(cause.clone()))
    {
        return Event::Halted(ending);
    }
    Event::SetupFailed(cause)
}

/// What must be known before the container can start.
async fn gather(session: &mut Session, profile: &Profile) -> Result<(Plan, Vec<NamedSecret>)> {
    let progress = progress_of(session);
    let engine = &session.ports.engine;
    let image = async {
        engine.check_limits(&profile.limits.resources).await?;
        Ok(engine.likely_image(&profile.base_image, &profile.name, progress).await?)
    };
    let (credentials, image, mounts) = tokio::try_join!(
        credentials::read_all(profile, &session.config.folder),
        image,
        session.workspace.claim(&session.entry.summary, profile),
    )?;
    let plan = Plan {
        image_name: profile.base_image.clone(),
        image,
        mounts,
        resources: profile.limits.resources,
        has_own_network: profile.network.mode == Mode::Direct,
    };
    Ok((plan, credentials))
}

fn progress_of(session: &Session) -> Progress {
    let live = Arc::clone(&session.live);
    Arc::new(move |progress| live.report(progress))
}

/// Those that the gateway keeps, and those that the session holds.
fn split_brokered(
    credentials: Vec<NamedSecret>,
    profile: &Profile,
) -> Result<(Vec<NamedSecret>, Vec<NamedSecret>)> {
    let is_brokered = |secret: &NamedSecret| profile.network.brokered.contains_key(&secret.name);
    let (brokered, held): (Vec<_>, Vec<_>) = credentials.into_iter().partition(is_brokered);
    for secret in &brokered {
        if secret.value.expose().trim().contains(char::is_control) {
            bail!(
                "the credential {} has several lines, so it cannot go into a header; write \
                 hosts = [] to give it to the session",
                secret.name
            );
        }
    }
    Ok((brokered, held))
}

/// Fails as soon as either does, but lets `filling` end if another attempt will follow: its threads
/// would go on writing into the folders of that one.
async fn side_by_side(
    connecting: impl Future<Output = Result<Link>>,
    filling: impl Future<Output = Result<StartingPoint>>,
) -> Result<(Link, StartingPoint)> {
    match select(pin!(filling), pin!(connecting)).await {
        Either::Left((filled, connecting)) => {
            let starting_point = filled?;
            Ok((connecting.await?, starting_point))
        }
        Either::Right((Ok(link), filling)) => Ok((link, filling.await?)),
        Either::Right((Err(error), filling)) => {
            if Remedy::for_error(&error) != Remedy::GiveUp {
                let _ = filling.await;
            }
            Err(error)
        }
    }
}

fn note_starting_point(summary: &mut Summary, start: StartingPoint) {
    summary.commit = start.commit;
    summary.branch = start.branch;
    summary.methodology_digest = start.methodology_digest;
    summary.task.merged = start.merged;
    summary.task.conflicts = start.conflicts;
    summary.task.wake = start.wake;
}
