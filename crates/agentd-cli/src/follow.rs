//! Follows a session's feed, across restarts of the daemon.

use std::io::{self, IsTerminal, Write};

use agentd_core::names::SessionId;
use agentd_core::output::{Chunk, Stream};
use agentd_core::units::show_size;
use agentd_protocol::api::{FeedQuery, News, Session};
use agentd_protocol::frame::Frame;
use anyhow::Result;
use bytes::BytesMut;

use super::client::{Client, Lost, Outage};
use super::{Failure, tell};

/// Where a session's output goes.
pub struct Terminal {
    stdout: Box<dyn Write>,
    stderr: Box<dyn Write>,
    /// Whether stderr's last line is unfinished, so that ours would be glued to it.
    is_mid_line: bool,
    /// Whether a closed stdout ends the command.
    needs_reader: bool,
}

impl Terminal {
    /// With `json`, stdout is kept for the command's own answer.
    pub fn for_run(json: bool) -> Self {
        let stdout = if json { guarded(io::stderr()) } else { guarded(io::stdout()) };
        Self { stdout, stderr: guarded(io::stderr()), is_mid_line: false, needs_reader: false }
    }

    /// Both streams on stdout, as in `output.log`.
    pub fn for_logs() -> Self {
        Self {
            stdout: guarded(io::stdout()),
            stderr: guarded(io::stdout()),
            is_mid_line: false,
            needs_reader: true,
        }
    }

    fn write(&mut self, Chunk { stream, bytes, .. }: &Chunk) -> Result<()> {
        let target = if *stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        if *stream == Stream::Stderr || io::stdout().is_terminal() {
            self.is_mid_line = !self.needs_reader && !bytes.ends_with(b"\n");
        }
        match target.write_all(bytes).and_then(|()| target.flush()) {
            Err(error) if self.needs_reader || error.kind() != io::ErrorKind::BrokenPipe => {
                Err(error.into())
            }
            _ => Ok(()),
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            let _ = writeln!(io::stderr());
        }
    }
}

/// A session must not steer the operator's terminal. A pipe or a file gets the exact bytes.
fn guarded(
    stream: impl anstream::stream::RawStream + anstream::stream::AsLockedWrite + 'static,
) -> Box<dyn Write> {
    if stream.is_terminal() {
        Box::new(anstream::StripStream::new(stream))
    } else {
        Box::new(stream)
    }
}

/// Returns the session once it is sealed or, without `until_sealed`, once its output so far is out.
pub async fn follow(
    client: &Client,
    id: SessionId,
    mut terminal: Option<&mut Terminal>,
    until_sealed: bool,
) -> Result<Session> {
    let mut query =
        FeedQuery { from: terminal.is_some().then_some(0), tail: None, follow: until_sealed };
    let mut outage = Outage::default();
    loop {
        let attempt = async {
            let mut response =
                client.stream(&["sessions", &id.to_string(), "feed"], &query).await?;
            outage = Outage::default();
            let mut buffer = BytesMut::new();
            while let Some(bytes) = response.chunk().await.map_err(|error| client.lost(&error))? {
                buffer.extend_from_slice(&bytes);
                while let Some(frame) = Frame::decode(&mut buffer)? {
                    match (frame, &mut terminal) {
                        (Frame::Output(chunk), Some(terminal)) => {
                            let missed =
                                chunk.position - query.from.replace(chunk.end()).unwrap_or(0);
                            if missed > 0 {
                                terminal.end_line();
                                tell(&format!(
                                    "{} of output are left out here, because of limits.output",
                                    show_size(missed)
                                ));
                            }
                            terminal.write(&chunk)?;
                        }
                        (Frame::Output(_), None) => {}
                        (Frame::Message(News::Progress(progress)), _) if until_sealed => {
                            tell(&progress)
                        }
                        (Frame::Message(News::Progress(_)), _) => {}
                        (Frame::Message(News::Session(session)), _) => return Ok(*session),
                        (Frame::Message(News::SealFailed(cause)), _) => {
                            let message = format!(
                                "the record of session {id} is not sealed: {cause}. The daemon \
                                 keeps trying"
                            );
                            return Err(Failure::infrastructure(message).into());
                        }
                    }
                }
            }
            Err(anyhow::Error::new(Lost { was_connected: true }))
        };
        let result = attempt.await;
        terminal.iter_mut().for_each(|terminal| terminal.end_line());
        match result {
            Ok(session) => return Ok(session),
            Err(error) => outage.sit_out(error).await?,
        }
    }
}
