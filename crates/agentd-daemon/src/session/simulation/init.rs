//! An init that speaks the real link. Its command changes the clone, prints a line each second, and
//! exits 0.

use std::sync::Arc;
use std::time::Duration;

use agentd_core::output::{Chunk, Stream};
use agentd_core::report::{Exit, Halt, Report, Step};
use agentd_protocol::frame::Frame;
use agentd_protocol::link::{FromInit, ToInit, VERSION};
use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, timeout};

use super::world::{Container, State, World};

pub const OUTPUT: &[u8] = b"1\n2\n3\n";
pub const WORK: &str = " with work";

const LINE_BYTES: usize = 2;
const TICK: Duration = Duration::from_secs(1);

/// Init's end of one link.
#[derive(Default)]
struct Connection {
    /// What the job will start with, once it has been set up over this link.
    credentials: Option<Vec<agentd_core::secret::NamedSecret>>,
    /// The position of the next output to send, once the daemon has said where it stands.
    cursor: Option<usize>,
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

async fn replay(world: &World, recording: &[u8], mut stream: DuplexStream) -> Result<()> {
    stream.write_all(recording).await?;
    let mut heard = Vec::new();
    while stream.read_buf(&mut heard).await? > 0 {
        world.state().heard_by_init.clone_from(&heard);
    }
    Ok(())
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
        match message {
            ToInit::SetUp(job) => self.credentials = Some(job.credentials),
            ToInit::Start => {
                container.credentials = Some(self.credentials.take().expect("no job was set up"));
                container.started = Some(Instant::now());
                *container.clone.as_mut().expect("no clone was delivered") += WORK;
                state.commands_started += 1;
                self.cursor = Some(0);
            }
            ToInit::Ack(position) => drop(self.cursor.get_or_insert(position as usize)),
            ToInit::Stop => drop(container.killed.get_or_insert_with(Instant::now)),
            ToInit::Release => {}
        }
    }

    fn news(&mut self, container: &Container) -> Vec<Frame<FromInit>> {
        let (Some(cursor), Some(started)) = (&mut self.cursor, container.started) else {
            return Vec::new();
        };
        let ran_for = container.killed.unwrap_or_else(Instant::now) - started;
        let printed = OUTPUT.len().min(ran_for.as_secs() as usize * LINE_BYTES);

        let mut frames = Vec::new();
        if *cursor < printed {
            let bytes = Bytes::from_static(&OUTPUT[*cursor..printed]);
            frames.push(Frame::Output(Chunk {
                stream: Stream::Stdout,
                position: *cursor as u64,
                bytes,
            }));
            *cursor = printed;
        }

        let (exit, halt) = match container.killed {
            _ if printed == OUTPUT.len() => (Exit::Code(0), None),
            Some(_) => (Exit::Signal(15), Some(Halt::Stop)),
            None => return frames,
        };
        if !std::mem::replace(&mut self.has_reported, true) {
            let report = Report::Finished { step: Step::Command, exit, halt, shortage: None };
            frames.push(Frame::Message(FromInit::Ended(report)));
        }
        frames
    }
}
