//! An init that speaks the real link. Its job changes the clone.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::output::{Chunk, Stream};
use agentd_core::report::{Pace, Report};
use agentd_protocol::frame::Frame;
use agentd_protocol::link::{FromInit, Job, ToInit, VERSION};
use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

use super::job::SimulatedJob;
use super::world::{Container, State, World};

pub const WORK: &str = " with work";

const TICK: Duration = Duration::from_secs(1);

/// Init's end of one link.
#[derive(Default)]
struct Connection {
    /// What will start, once it has been set up over this link.
    job: Option<Box<Job>>,
    /// The position of the next output to send, once the daemon has said where it stands.
    cursor: Option<usize>,
    reports_progress: bool,
    sent_pace: Option<Pace>,
    has_reported: bool,
}

/// An error is the end of the link.
pub async fn serve(world: Arc<World>, number: usize, mut stream: DuplexStream) -> Result<()> {
    let (recording, credentials) = with_container(&world, number, |container| {
        (container.recording, container.credentials.clone())
    })?;
    if let Some(recording) = recording {
        return replay(&world, recording, stream).await;
    }
    let hello = FromInit::Hello { version: VERSION, credentials };
    stream.write_all(&Frame::Message(hello).to_bytes()).await?;

    let mut connection = Connection::default();
    let mut inbox = BytesMut::new();
    loop {
        if let Ok(length) = timeout(TICK, stream.read_buf(&mut inbox)).await {
            ensure!(length? > 0, "the daemon has hung up");
        }
        while let Some(Frame::Message(message)) = Frame::decode(&mut inbox)? {
            with_container(&world, number, |_| ())?;
            world.step("send to init", |state| connection.obey(message, state))?;
        }
        for frame in with_container(&world, number, |container| connection.news(container))? {
            world.step("hear from init", |_| ())?;
            stream.write_all(&frame.to_bytes()).await?;
        }
    }
}

/// Says one frame of the recording each second.
async fn replay(world: &World, recording: &[u8], mut stream: DuplexStream) -> Result<()> {
    let mut unsaid = BytesMut::from(recording);
    let mut heard = Vec::new();
    loop {
        let before = unsaid.clone();
        if Frame::<FromInit>::decode(&mut unsaid)?.is_some() {
            stream.write_all(&before[..before.len() - unsaid.len()]).await?;
        }
        while let Ok(length) = timeout(TICK, stream.read_buf(&mut heard)).await {
            ensure!(length? > 0, "the daemon has hung up");
            world.state().heard_by_init.clone_from(&heard);
        }
    }
}

/// Fails once the container is gone, or has a newer link.
fn with_container<T>(
    world: &World,
    number: usize,
    work: impl FnOnce(&mut Container) -> T,
) -> Result<T> {
    let mut state = world.state();
    let container = state.container.as_mut().filter(|container| container.links == number);
    container.map(work).context("the link is closed")
}

impl Connection {
    fn obey(&mut self, message: ToInit, state: &mut State) {
        let Some(container) = &mut state.container else { return };
        match (message, &mut container.job) {
            (ToInit::SetUp(job), _) => self.job = Some(job),
            (ToInit::Start, _) => {
                let job = self.job.take().expect("no job was set up");
                container.job = Some(SimulatedJob::start(&job, state.script));
                container.credentials = Some(job.credentials);
                *container.clone.as_mut().expect("no clone was delivered") += WORK;
                state.jobs_started += 1;
                self.cursor = Some(0);
            }
            (ToInit::Ack(position), _) => drop(self.cursor.get_or_insert(position as usize)),
            (ToInit::MayRest(may_rest), Some(job)) => {
                self.reports_progress = true;
                // A real job would be at work for a moment.
                self.sent_pace.take_if(|pace| *pace == Pace::Resting);
                job.allow_rest(may_rest);
            }
            (ToInit::Begin(step), Some(job)) => {
                assert!(state.boundaries.contains(&step), "{step} began with no boundary");
                job.begin(step);
                state.steps_begun.push(step);
            }
            (ToInit::Stop, Some(job)) => job.stop(),
            _ => {}
        }
    }

    fn news(&mut self, container: &mut Container) -> Vec<Frame<FromInit>> {
        let (Some(cursor), Some(job)) = (&mut self.cursor, &mut container.job) else {
            return Vec::new();
        };
        job.catch_up();

        let mut frames = Vec::new();
        if *cursor < job.printed().len() {
            let bytes = Bytes::from_static(&job.printed()[*cursor..]);
            let chunk = Chunk { stream: Stream::Stdout, position: *cursor as u64, bytes };
            frames.push(Frame::Output(chunk));
            *cursor = job.printed().len();
        }

        let progress = job.progress();
        if self.reports_progress && self.sent_pace.replace(progress.pace) != Some(progress.pace) {
            frames.push(Frame::Message(FromInit::Progress(progress)));
        }
        if let Some(finished) = &job.finished
            && !std::mem::replace(&mut self.has_reported, true)
        {
            frames.push(Frame::Message(FromInit::Ended(Report::Finished(finished.clone()))));
        }
        frames
    }
}
